package policy

// checkGuarantees refuses guarantees that the class above them cannot keep.
// It takes what that class passed down to its children.
func (r *resolver) checkGuarantees(down inheritance) {
	parent := &r.Classes[down.parent]
	capacity, capacityKind := down.ceiling, "rate"
	if parent.Meter.Rate.IsZero() && parent.Pace.IsZero() && !parent.Guarantee.IsZero() {
		capacity, capacityKind = parent.Guarantee, "guarantee"
	}
	// Percentages are rounded to whole bits a second, which must not make 100% too much.
	slack := float64(len(r.children[down.parent])) / 2

	var promised float64
	var last setting
	for _, index := range r.children[down.parent] {
		child := &r.Classes[index]
		if child.Guarantee.IsZero() {
			continue
		}
		last = child.source.settings["guarantee"]
		ceiling := child.Pace
		if child.Each == Neither {
			ceiling = r.slower(ceiling, child.Meter.Rate)
		}
		if !ceiling.IsZero() && r.bitsPerSecond(child.Guarantee) > r.bitsPerSecond(ceiling) {
			r.fail(last.errorf("%v is more than the class may send; use %v or less", child.Guarantee, ceiling))
		}
		promised += r.bitsPerSecond(child.Guarantee)
		if !capacity.IsZero() && promised > r.bitsPerSecond(capacity)+slack {
			r.fail(last.errorf("the guarantees up to here add up to %v, which exceeds their parent's %s of %v; lower them",
				BitsPerSecond(int64(promised)), capacityKind, capacity))
		}
	}
	switch {
	case promised == 0:
	case down.drain.IsZero():
		r.warn(last.errorf("has no effect, because no queue forms above this class; give its parent a pace, or a rate with exceed set to queue"))
	case parent.Parent >= 0 && !r.Classes[parent.Parent].Drain.IsZero() && promised > r.bitsPerSecond(parent.Guarantee)+slack:
		r.warn(last.errorf("holds only within what class %q gets; give that class a guarantee of %v too", parent.Name, BitsPerSecond(int64(promised))))
	}
}
