package policy

// HighestRates returns what a class of Classes runs at when its schedule and the
// adaptive rate, and those of the classes above it, are at their highest.
func (p *Policy) HighestRates(class int) Rates {
	c := &p.Classes[class]
	var highest Rate
	consider := func(rate Rate) {
		if rate.PerSecond() > max(highest.PerSecond(), c.Meter.Rate.PerSecond()) {
			highest = rate
		}
	}
	if class == 0 && p.Adaptive != nil {
		consider(p.Adaptive.Max)
	}
	if c.Schedule != nil {
		for _, step := range c.Schedule.steps {
			consider(step.Rate)
		}
	}
	if class == 0 {
		return p.Rates(class, nil, highest)
	}
	above := p.HighestRates(c.Parent)
	return p.Rates(class, &above, highest)
}
