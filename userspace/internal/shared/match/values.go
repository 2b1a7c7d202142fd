package match

import (
	"fmt"
	"slices"
	"strings"
)

// Values says what one part of a request may be. Any of its entries suffices.
type Values struct {
	Texts []string
	// Regexps compile with package regexp, and are not anchored.
	Regexps []string
	// Present takes any value, and Absent a request that has none.
	Present, Absent bool
}

// A Content is what one part of a request must have.
type Content struct {
	Part Part
	// Name is that of a Field, in lower case, of a Cookie or of a Parameter.
	Name   string
	Values Values
}

// String is part of the names of unnamed limits, and so must not change.
func (c Content) String() string {
	v := c.Values
	return fmt.Sprintf("%s %q %q %q %t %t", partLabels[c.Part], c.Name, v.Texts, v.Regexps, v.Present, v.Absent)
}

// A valueMatcher is one name under "headers", "cookies" or "query", or else "uri", "query_string" or "client_cert".
type valueMatcher struct {
	Values
	part        Part
	name        string
	stance      stance
	expressions []expression
}

func newValueMatcher(content Content, s stance) *valueMatcher {
	m := &valueMatcher{Values: content.Values, part: content.Part.holding(content.Name), name: content.Name}
	if m.part == QueryString || m.part == URI {
		m.Values = m.emptyAsAbsent()
	}
	if m.part.repeats() {
		m.stance = s
	}
	for _, written := range m.Regexps {
		m.expressions = append(m.expressions, newExpression("(?s)"+written))
	}
	return m
}

// emptyAsAbsent restates the values for a part that every request has.
func (v Values) emptyAsAbsent() Values {
	restated := Values{Texts: slices.Clip(v.Texts), Regexps: slices.Clip(v.Regexps)}
	if v.Present {
		restated.Regexps = append(restated.Regexps, "^.")
	}
	if v.Absent {
		restated.Texts = append(restated.Texts, "")
	}
	return restated
}

// A tally is what one reading of a request found under a name.
type tally struct{ fitting, other bool }

func (t *tally) add(fits bool) {
	t.fitting = t.fitting || fits
	t.other = t.other || !fits
}

func (m *valueMatcher) count(t *tally, value []byte, r *Request) { t.add(m.fits(value, r)) }

func (m *valueMatcher) fits(value []byte, r *Request) bool {
	for _, text := range m.Texts {
		if string(value) == text {
			return true
		}
	}
	for i := range m.expressions {
		if m.expressions[i].finds(value, r) {
			return true
		}
	}
	return m.Present
}

func (m *valueMatcher) Holds(r *Request) bool {
	found := m.read(r, false)
	holds := found.fitting || m.Absent && !found.other
	switch m.stance {
	case broad:
		return holds || m.read(r, true).fitting
	case narrow:
		return holds && !found.other && !m.read(r, true).other
	default:
		return holds
	}
}

// peer returns other if it reads what m does.
func (m *valueMatcher) peer(other Matcher) (*valueMatcher, bool) {
	peer, ok := other.(*valueMatcher)
	return peer, ok && peer.part == m.part && peer.name == m.name
}

func (m *valueMatcher) fitsText(text string) bool { return m.fits([]byte(text), new(Request)) }

func (m *valueMatcher) Covers(other Matcher) bool {
	inner, ok := m.peer(other)
	switch {
	case !ok || inner.stance > m.stance || inner.Absent && !m.Absent:
		return false
	case m.Present:
		return true
	}
	return !inner.Present && all(inner.Texts, m.fitsText) &&
		all(inner.Regexps, func(written string) bool { return slices.Contains(m.Regexps, written) })
}

func all(texts []string, test func(string) bool) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !test(text) })
}

// Excludes goes by texts only for a part that has one value: a request may send both "a=1" and "a=2".
func (m *valueMatcher) Excludes(other Matcher) bool {
	another, ok := m.peer(other)
	switch {
	case !ok || m.Absent && another.Absent || m.Present || len(m.Regexps) > 0:
		return false
	case len(m.Texts) == 0:
		return another.stance != broad
	}
	return !m.part.repeats() && !slices.ContainsFunc(m.Texts, another.fitsText)
}

// Label leaves out the values, which may be secrets.
func (m *valueMatcher) Label() string { return strings.TrimSpace(partLabels[m.part] + " " + m.name) }

func (m *valueMatcher) Traits() Traits {
	if m.part == URI {
		return ReadsPath
	}
	return 0
}
