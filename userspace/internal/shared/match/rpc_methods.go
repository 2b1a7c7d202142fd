package match

import "fmt"

// RPCMethods is an entry of the key "rpc_methods": the numbers from First to Last, both included.
type RPCMethods struct{ First, Last uint32 }

// Holds implements Matcher.
func (m RPCMethods) Holds(r *Request) bool { return m.First <= r.RPCMethod && r.RPCMethod <= m.Last }

// Covers implements Matcher.
func (m RPCMethods) Covers(other Matcher) bool {
	inner, ok := other.(RPCMethods)
	return ok && m.First <= inner.First && inner.Last <= m.Last
}

// Excludes implements Matcher.
func (m RPCMethods) Excludes(other Matcher) bool {
	later, ok := other.(RPCMethods)
	return ok && m.Last < later.First
}

// Label implements Matcher.
func (m RPCMethods) Label() string { return fmt.Sprintf("%d-%d", m.First, m.Last) }

// Traits implements Matcher.
func (RPCMethods) Traits() Traits { return 0 }
