package match

// A rerouted is the key "rerouted".
type rerouted bool

func newRerouted(again bool) rerouted { return rerouted(again) }

func (m rerouted) Holds(r *Request) bool { return r.Rerouted == bool(m) }

func (m rerouted) Covers(other Matcher) bool { return other == Matcher(m) }

func (m rerouted) Excludes(other Matcher) bool { return other == Matcher(!m) }

func (m rerouted) Label() string {
	if m {
		return "rerouted"
	}
	return "direct"
}

func (rerouted) Traits() Traits { return 0 }
