package upstream

import "github.com/cutwater/cutwater/protocols/message"

// An Origin answers a route's requests. A Group is one, and whatever stands between a route and its
// group is one that wraps the next. The contract is message.RoundTripper's.
type Origin interface {
	RoundTrip(r *message.Request, call Call) (message.Reply, error)
}
