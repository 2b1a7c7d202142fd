package config

import "time"

const (
	mostRequests = 1_000_000
	longestQueue = 100_000
)

var parseMaxRequests = orNone(between(1, mostRequests))

// decodeQueue takes n to be nil if the key is absent.
func decodeQueue(n *node, upstream Upstream) Queue {
	if n.isOff() {
		return Queue{}
	}
	queue, s := Queue{Length: 1000, Timeout: 10 * time.Second}, n.section()
	read(s.get("length"), &queue.Length, between(1, longestQueue))
	read(s.get("timeout"), &queue.Timeout, parseTimeout)
	s.finish()
	switch {
	case upstream.MaxRequests > 0 && upstream.Kind() != ProtocolRPC:
		return queue
	case n == nil:
	case upstream.MaxRequests == 0:
		n.fail("only requests beyond max_requests wait; set that, or remove the queue")
	default:
		n.fail("rpc calls do not wait: one beyond max_requests fails at once; remove the queue")
	}
	return Queue{}
}
