package upstream

import (
	"net"
	"testing"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

type closingSocket struct {
	net.Conn
	resets bool
}

func (s *closingSocket) SkipTimeWait(skip bool) { s.resets = skip }

func TestNoResetFollowsABodyThatMayBeUnread(t *testing.T) {
	socket := &closingSocket{resets: true}
	c := &connection{socket: socket, server: &server{pools: &Pools{now: func() time.Duration { return 0 }}}}
	for i, body := range []message.Body{nil, streamed(), streamed(), nil} {
		x := c.begin()
		x.upload.Body = body
		x.upload.ended.Store(true)
		if x.noteHead(); socket.resets != (body == nil) {
			t.Errorf("after request %d, closing resets: %v", i, socket.resets)
		}
	}
}
