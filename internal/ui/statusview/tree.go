package statusview

import (
	"cmp"
	"slices"

	"sluice/internal/daemon/control"
)

// Direction is a direction that a daemon shapes.
type Direction struct {
	Name string
	*control.Direction
}

// Directions returns those that a status has.
func Directions(s *control.Status) []Direction {
	return slices.DeleteFunc([]Direction{{"egress", s.Egress}, {"ingress", s.Ingress}}, func(d Direction) bool { return d.Direction == nil })
}

// Row is a class as a line of the tree.
type Row struct {
	Label string // the class's name, after its branches
	*control.Class
}

// Tree returns a row for the direction, and rows for at most so many of its classes.
// If there are more, the busiest are chosen. They stay in the policy's order.
func (d Direction) Tree(most int) []Row {
	chosen := busiest(d.Classes, most)
	rows := make([]Row, 1+len(chosen))
	rows[0] = Row{d.Name, &d.Class}

	// Drawn from the bottom up, because a branch goes on only if something hangs further down.
	var goesOn []bool // by depth, from 1
	for i, c := range slices.Backward(chosen) {
		goesOn = append(goesOn, make([]bool, max(c.Depth-len(goesOn), 0))...)[:c.Depth]
		branches := ""
		for depth, on := range goesOn {
			switch own := depth == c.Depth-1; {
			case own && on:
				branches += "├ "
			case own:
				branches += "└ "
			case on:
				branches += "│ "
			default:
				branches += "  "
			}
		}
		goesOn[c.Depth-1] = true
		rows[1+i] = Row{branches + Plain(c.Name), c}
	}
	return rows
}

// busiest never returns a class without its parent.
func busiest(classes []control.Class, most int) (chosen []*control.Class) {
	parents, ranked := make([]int, len(classes)), make([]int, len(classes))
	lineage := []int{-1}
	for i := range classes {
		depth := classes[i].Depth
		parents[i], ranked[i], lineage = lineage[depth-1], i, append(lineage[:depth], i)
	}
	slices.SortStableFunc(ranked, func(i, j int) int {
		a, b := &classes[i], &classes[j]
		return cmp.Or(cmp.Compare(b.Offered.BitsPerSecond, a.Offered.BitsPerSecond), cmp.Compare(b.Packets.In, a.Packets.In))
	})
	taken := make([]bool, len(classes))
	for _, i := range ranked {
		var line []int
		for ; i >= 0 && !taken[i]; i = parents[i] {
			line = append(line, i)
		}
		if len(line) <= most {
			most -= len(line)
			for _, i := range line {
				taken[i] = true
			}
		}
	}
	for i := range classes {
		if taken[i] {
			chosen = append(chosen, &classes[i])
		}
	}
	return chosen
}
