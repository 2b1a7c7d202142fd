package wsframe

import (
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/stream"
)

// CloseTimeout is how long a peer has to hang up once it is due a close frame.
const CloseTimeout = 2 * time.Second

// A Guard checks the frames that a relay copies between a client and a server. Payloads pass as they
// come, and only the start of a frame is ever held back, until it can be judged.
//
// A bad frame reaches nobody. Each side gets a close frame in its place, as soon as the frame that it
// is being sent is whole, then the end of input. What the two still send is discarded, and after
// CloseTimeout both are reset.
type Guard struct {
	client, server outlet
	abused         func(*Breach)
	deadline       atomic.Pointer[time.Timer] // set by the first breach
}

// NewGuard applies the rules to the client. The server is held to the protocol, but to no limit.
// abused is told of a breach by the client, once at most.
func NewGuard(client, server stream.Conn, rules Rules, abused func(*Breach)) *Guard {
	g := &Guard{abused: abused}
	rules.FromClient = true
	g.server = outlet{Conn: server, guard: g, checker: Checker{Rules: rules}}
	g.client = outlet{Conn: client, guard: g, checker: Checker{Rules: Rules{reserved: rules.reserved, deflate: rules.deflate}}}
	return g
}

// Conns returns the connections to relay between.
func (g *Guard) Conns() (client, server stream.Conn) { return &g.client, &g.server }

// Stop lets go of the connections, once the relay has ended.
func (g *Guard) Stop() {
	if timer := g.deadline.Load(); timer != nil {
		timer.Stop()
	}
}

// end arms the deadline first, since an outlet stays locked while its peer is slow.
func (g *Guard) end(breach *Breach, byClient bool) {
	timer := time.AfterFunc(CloseTimeout, func() { _, _ = g.client.Abort(), g.server.Abort() })
	if !g.deadline.CompareAndSwap(nil, timer) {
		timer.Stop()
		return
	}
	offender, other, name := &g.server, &g.client, "server: "
	if byClient {
		offender, other, name = other, offender, "client: "
		g.abused(breach)
	}
	farewell := ClosePayload(breach.Code, name+breach.Reason)
	other.end(farewell)
	offender.end(farewell)
}

// An outlet is a connection that checks what is written to it.
type outlet struct {
	stream.Conn
	guard *Guard

	mu       sync.Mutex
	checker  Checker
	held     []byte // the start of a frame's head
	owed     int64  // bytes of the current frame that are still to come
	farewell []byte // the payload of the close frame that is due
	closing  bool   // a close frame has passed, so ours would be a second
	broken   bool   // the sender has broken a rule
	ended    bool   // the end of input has been sent
}

func (o *outlet) Write(p []byte) (int, error) {
	o.mu.Lock()
	breach, err := o.pass(p)
	o.mu.Unlock()
	if breach != nil {
		o.guard.end(breach, o.checker.FromClient)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// ReadFrom keeps the connection's own from going round the checks.
func (o *outlet) ReadFrom(source io.Reader) (int64, error) { return stream.Copy(o, source) }

// Unwrap implements stream.Wrapper: only writes are checked.
func (o *outlet) Unwrap() stream.Conn { return o.Conn }

func (o *outlet) pass(p []byte) (*Breach, error) {
	switch {
	case o.broken || o.ended:
		return nil, nil
	case o.farewell != nil:
		return nil, o.finishFrame(p)
	}
	for len(o.held) > 0 {
		if missing := HeadSize(o.held) - len(o.held); missing > 0 {
			if len(p) == 0 {
				return nil, nil
			}
			n := min(missing, len(p))
			o.held, p = append(o.held, p[:n]...), p[n:]
			continue
		}
		head := o.held
		o.held = o.held[:0]
		if breach, err := o.passFrames(head); breach != nil || err != nil {
			return breach, err
		}
	}
	return o.passFrames(p)
}

// passFrames sends all of p that is known to be good in one write, and holds an unfinished head.
func (o *outlet) passFrames(p []byte) (breach *Breach, err error) {
	good := o.skipPayload(p)
	for good < len(p) {
		size := HeadSize(p[good:])
		if size > len(p)-good {
			o.held = append(o.held, p[good:]...)
			break
		}
		if breach = o.admit(p[good : good+size]); breach != nil {
			break
		}
		good += size
		good += o.skipPayload(p[good:])
	}
	if good > 0 {
		_, err = o.Conn.Write(p[:good])
	}
	return breach, err
}

func (o *outlet) admit(head []byte) *Breach {
	header, breach := o.checker.Check(head)
	switch {
	case breach != nil:
		o.broken = true
	case header.OpCode == ws.OpClose:
		o.closing = true
	case header.OpCode.IsData():
		o.owed = header.Length
	}
	return breach
}

func (o *outlet) skipPayload(p []byte) int {
	n := min(o.owed, int64(len(p)))
	o.owed -= n
	return int(n)
}

func (o *outlet) end(farewell []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.farewell = farewell
	o.closeBetweenFrames()
}

func (o *outlet) finishFrame(p []byte) error {
	_, err := o.Conn.Write(p[:o.skipPayload(p)])
	o.closeBetweenFrames()
	return err
}

// closeBetweenFrames ignores failures: the relay meets them when it reads.
func (o *outlet) closeBetweenFrames() {
	if o.owed > 0 || o.ended {
		return
	}
	if !o.closing {
		_, _ = o.Conn.Write(Append(nil, ws.OpClose, o.farewell, o.checker.FromClient))
	}
	o.ended = true
	_ = o.Conn.CloseWrite()
}

func (o *outlet) CloseWrite() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return nil
	}
	o.ended = true
	return o.Conn.CloseWrite()
}
