package shaper

import "sluice/policy"

// Plan is a policy made ready for one shaper. Any goroutine may call its methods.
type Plan struct {
	shaper    *Shaper
	version   uint64
	policy    *policy.Policy
	classes   []*class // as in policy.Classes
	byPath    map[string]int
	byID      []int32 // an index in classes, or -1
	lastBelow []int32

	memoryBudget int64

	// What Apply has left to do.
	added     []*class
	rewritten []*class // with other rates
	retired   []retiredClass
	linked    []*class // that have a link of their own

	sameRules bool // as the plan before, so no waiting packet need be classified again
	sameCosts bool // likewise measured
}

// retiredClass says what becomes of a class that the next policy removes, or gives another shape.
type retiredClass struct {
	from                 *class
	heir                 *class // of the same path, if there is one
	counts               *class
	sameMeter, sameTrace bool
}

// Prepare does the slow part of a change of policy. Any goroutine may call it,
// even while another runs the shaper. It panics if [policy.Policy.Validate] refuses the policy.
func (s *Shaper) Prepare(p *policy.Policy) *Plan {
	if err := p.Validate(); err != nil {
		panic("shaper: " + err.Error())
	}
	base := s.plan.Load()
	plan := &Plan{
		shaper: s, version: base.version + 1, policy: p, memoryBudget: unlimited.Bytes,
		classes: make([]*class, len(p.Classes)), byPath: make(map[string]int, len(p.Classes)),
		byID: make([]int32, len(base.byID), max(len(base.byID), len(p.Classes))),
	}
	for id := range plan.byID {
		plan.byID[id] = -1
	}
	nextID := Root
	for i := range p.Classes {
		var parent *class
		if i > 0 {
			parent = plan.classes[parentOf(p, i)]
		}
		switch before, existed := base.find(p, i); {
		case !existed:
			for base.class(nextID) != nil {
				nextID++
			}
			plan.add(i, s.newClass(p, i, nextID, parent), true)
			nextID++
		case base.classes[before].parent == parent && sameShape(base.policy, before, p, i):
			plan.add(i, base.classes[before], false)
			if old, asked := &base.policy.Classes[before], &p.Classes[i]; old.Meter != asked.Meter || old.Pace != asked.Pace || old.Guarantee != asked.Guarantee {
				plan.rewritten = append(plan.rewritten, base.classes[before])
			}
		default:
			plan.add(i, s.newClass(p, i, base.classes[before].id, parent), true)
		}
	}
	plan.lastBelow = make([]int32, len(p.Classes))
	for i := len(p.Classes) - 1; i > 0; i-- {
		parent := &plan.lastBelow[parentOf(p, i)]
		plan.lastBelow[i] = max(plan.lastBelow[i], int32(i))
		*parent = max(*parent, plan.lastBelow[i])
	}
	plan.findHeirs(base)
	plan.sameRules = base.policy != nil && sameRules(base.policy, p)
	plan.sameCosts = base.policy != nil && p.Overhead == base.policy.Overhead && p.MTU == base.policy.MTU
	if s.options.BoundMemory {
		plan.memoryBudget = memoryBudgetOf(p)
	}
	return plan
}

// sameRules reports whether two policies have the same classes with the same rules, whatever their limits.
func sameRules(a, b *policy.Policy) bool {
	if a.NAT != b.NAT || len(a.Classes) != len(b.Classes) {
		return false
	}
	for i := range a.Classes {
		if x, y := &a.Classes[i], &b.Classes[i]; x.Path != y.Path || x.Parent != y.Parent || !x.MatchesAs(y) {
			return false
		}
	}
	return true
}

func (p *Plan) add(index int, c *class, isNew bool) {
	for int(c.id) >= len(p.byID) {
		p.byID = append(p.byID, -1)
	}
	p.classes[index], p.byID[c.id], p.byPath[p.policy.Classes[index].Path] = c, int32(index), index
	if p.policy.Classes[index].Link != nil {
		p.linked = append(p.linked, c)
	}
	if isNew {
		p.added = append(p.added, c)
	}
}

// find returns the index of the class that stands for another policy's.
func (p *Plan) find(other *policy.Policy, class int) (index int, ok bool) {
	if class == 0 {
		return 0, len(p.classes) > 0
	}
	index, ok = p.byPath[other.Classes[class].Path]
	return index, ok && index > 0
}

// parentOf is for any class but the first. A policy that was built by hand need not say.
func parentOf(p *policy.Policy, class int) int { return min(max(p.Classes[class].Parent, 0), class-1) }

func (p *Plan) findHeirs(base *Plan) {
	nearest := make([]*class, len(base.classes))
	for i, old := range base.classes {
		asked := &base.policy.Classes[i]
		index, remains := p.find(base.policy, i)
		if !remains {
			// What a removed class counted stays in the totals above it.
			nearest[i] = nearest[parentOf(base.policy, i)]
			p.retired = append(p.retired, retiredClass{from: old, counts: nearest[i]})
			continue
		}
		if nearest[i] = p.classes[index]; nearest[i] == old {
			continue
		}
		next := retiredClass{
			from: old, heir: nearest[i], counts: nearest[i],
			sameMeter: shapeOf(base.policy, i).meter == shapeOf(p.policy, index).meter, sameTrace: sameTrace(asked.Trace, p.policy.Classes[index].Trace),
		}
		if rest, ok := p.byPath[asked.Path+"/default"]; ok && asked.Leaf {
			next.counts = p.classes[rest]
		}
		p.retired = append(p.retired, next)
	}
}

// Plan returns the plan in force. Any goroutine may call it.
func (s *Shaper) Plan() *Plan { return s.plan.Load() }

// Policy returns the policy that the plan was made of.
func (p *Plan) Policy() *policy.Policy { return p.policy }

// ID returns the identity of the class at an index of the policy's Classes.
func (p *Plan) ID(index int) ClassID { return p.classes[index].id }

// IDs returns a number that every ID of the plan is less than.
func (p *Plan) IDs() int { return len(p.byID) }

// Index returns where a class is in the policy's Classes, or -1 if no class has that ID.
func (p *Plan) Index(id ClassID) int {
	if id < 0 || int(id) >= len(p.byID) {
		return -1
	}
	return int(p.byID[id])
}

// LastBelow returns the greatest index of a class below the one at an index, or that index if it is a leaf.
func (p *Plan) LastBelow(index int) int { return int(p.lastBelow[index]) }

func (p *Plan) class(id ClassID) *class {
	if index := p.Index(id); index >= 0 {
		return p.classes[index]
	}
	return nil
}
