package http2

import "time"

// A client that keeps a reply's window shut must let this much through for each second of the stall
// timeout, and never more than maxProgress in all. Less is no progress, however often it comes. That is
// a link of 1 kbit/s, and real clients open a window by several KiB at once.
const (
	progressRate = 128
	maxProgress  = 8 << 10
)

// A hunger is how a stream has fared since its client last made progress, or kept ahead of the reply.
type hunger struct {
	waited time.Duration // for either window, or for room in the output
	moved  int           // bytes of either body
}

// awaitWindow waits once. It returns false if the stream has stalled.
func (f *flow) awaitWindow() bool {
	timeout, deadline, h := f.request.StallTimeout(), f.request.StallDeadline(), &f.hunger
	if _, isReply := f.owner.(*exchange); timeout == 0 || !isReply {
		return f.conn.wait(&f.sendable, deadline)
	}
	if h.moved > 0 && h.moved >= int(min(timeout.Seconds()*progressRate, maxProgress)) {
		*h = hunger{}
	}
	if h.waited >= timeout {
		return false
	}
	start := time.Now()
	if starved := start.Add(timeout - h.waited); starved.Before(deadline) {
		deadline = starved
	}
	alive := f.conn.wait(&f.sendable, deadline)
	h.waited += time.Since(start)
	return alive
}
