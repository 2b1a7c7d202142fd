package upstream

import "slices"

// Outlook says what a request would meet now, and changes nothing. The refusal is nil unless RoundTrip is
// sure to fail with it. Servers that are all marked down are still tried.
func (g *Group) Outlook() (allDown bool, refusal error) {
	if !slices.ContainsFunc(g.members, func(m *member) bool { return m.isLeft(nil) }) {
		return false, errAllDrained
	}
	found := g.candidates(nil, nil)
	return len(found) > 0 && found[0].tier() >= primaryDown, nil
}
