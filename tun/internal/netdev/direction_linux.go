package netdev

// Direction is egress or ingress.
type Direction uint8

// The two directions.
const (
	Egress  Direction = iota // leaving this host
	Ingress                  // arriving at it
)

// String returns "egress" or "ingress".
func (d Direction) String() string {
	if d == Egress {
		return "egress"
	}
	return "ingress"
}
