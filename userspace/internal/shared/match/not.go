package match

// A not is one mapping of the key "not". It holds unless all of its conditions do.
type not struct{ conditions All }

func (n *not) Holds(r *Request) bool { return !n.conditions.Holds(r) }

func (n *not) Covers(other Matcher) bool {
	if inner, ok := other.(*not); ok {
		return inner.conditions.Covers(n.conditions)
	}
	return n.conditions.Excludes(All{{other}})
}

func (n *not) Excludes(other Matcher) bool { return n.conditions.Covers(All{{other}}) }

func (n *not) Label() string { return "not(" + n.conditions.Label() + ")" }

// Traits never has ReadsPath: a refusal of all but some paths is also meant for CONNECT, which has none of them.
func (n *not) Traits() Traits {
	if n.conditions.Has(HeedsCase) {
		return HeedsCase | CaseExcludes
	}
	return 0
}
