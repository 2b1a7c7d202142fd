package rpc

import "time"

const (
	// chatterBurst lets every open call's cancel come too late, with room to spare.
	chatterBurst = 2 * maxCalls
	// chatterCost is the time in which one frame is forgiven.
	chatterCost = 10 * time.Millisecond
)

// A chatter meters the frames that ask for no work: pings, pongs, cancels of no open call, and answers.
type chatter struct {
	forgivenAt time.Time
}

// add counts a frame, and reports whether that makes a flood.
func (c *chatter) add(now time.Time) (flood bool) {
	debt := max(c.forgivenAt.Sub(now), 0) + chatterCost
	c.forgivenAt = now.Add(debt)
	return debt > chatterBurst*chatterCost
}

// forgive is for each call, since its cancel may cross its answer.
func (c *chatter) forgive() { c.forgivenAt = c.forgivenAt.Add(-chatterCost) }
