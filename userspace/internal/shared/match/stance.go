package match

// A stance says how a matcher treats a request that servers read in different ways, such as one that
// repeats a parameter. A greater stance holds whenever a lesser one does.
type stance int8

const (
	// narrow holds only if every reading matches. It is for the exceptions to a refusal.
	narrow stance = iota - 1
	// literal goes by the standard reading.
	literal
	// broad holds if any reading matches. It is for a refusal.
	broad
)

// A setting is where in a route's conditions a matcher stands.
type setting struct {
	stance  stance
	negated bool // below an odd number of "not"
}

func (s setting) opposite() setting { return setting{-s.stance, !s.negated} }
