package config

import "time"

const (
	mostRequests = 1_000_000
	longestQueue = 100_000
)

var parseMaxRequests = orNone(between(1, mostRequests))

// decodeQueue takes n to be nil if the key is absent.
func decodeQueue(n *node, upstream Upstream) Queue {
	switch {
	case n.isOff():
		return Queue{}
	case upstream.MaxRequests == 0:
		if n != nil {
			n.fail("only requests beyond max_requests wait; set that, or remove the queue")
		}
		return Queue{}
	case upstream.Kind() == ProtocolRPC:
		if n != nil {
			n.fail("rpc calls do not wait: one beyond max_requests fails at once; remove the queue")
		}
		return Queue{}
	}
	queue, s := Queue{Length: 1000, Timeout: 10 * time.Second}, n.section()
	read(s.get("length"), &queue.Length, between(1, longestQueue))
	read(s.get("timeout"), &queue.Timeout, parseTimeout)
	s.finish()
	return queue
}
