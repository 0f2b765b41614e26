package api

// TEMPORARY: this file goes with instance/temporary_linux.go.

// ClassTable describes classes on demand.
type ClassTable interface {
	Len() int
	Peek(index int) *Class
}

// Select is Choose for a table.
func (q Query) Select(table ClassTable) (chosen []int, s *Selection) {
	classes := make([]Class, table.Len())
	for i := range classes {
		classes[i] = *table.Peek(i)
	}
	return q.Choose(classes)
}
