package upstream

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// maxReplies is how many servers may answer one request, so that a large upstream does not multiply its own overload.
	maxReplies = 8
	// maxKeptReply and maxKeepWait bound the copying of a reply that retry_on passes over.
	maxKeptReply = 32 << 10
	maxKeepWait  = 100 * time.Millisecond
)

// A retry is the course of a request that has had a reply listed in retry_on. The zero value has had none.
type retry struct {
	replies int
	last    *keptReply
}

// settles reports whether the reply of x is the one to pass on. If not, it has closed x and readied the
// request for another server. It is kept out of line so that its frame is not under the round trip's.
//
//go:noinline
func (g *Group) settles(x *exchange, call *Call, tried []*member, course *retry) bool {
	r, status := x.request, x.Head().Status
	if !slices.ContainsFunc(g.retryOn, func(listed config.Range) bool { return listed.First <= status && status <= listed.Last }) {
		call.Steering.stick(x.member)
		return true
	}
	course.replies++
	repeatable := isIdempotent(r.Method) && (x.upload.Body == nil || isHeld(x.upload.Body)) && !call.signsIn
	if !repeatable || course.replies == maxReplies || !g.hasHealthy(tried) || r.Err() != nil {
		return true
	}
	course.last = keepReply(x.Reply)
	if call.Tried != nil {
		course.last.attempt = *call.Tried
	}
	x.Close()
	rewindHeld(r)
	return false
}

func (g *Group) hasHealthy(tried []*member) bool {
	left := g.candidates(make([]*member, 0, usualMembers), tried)
	return len(left) > 0 && !left[0].health.down.Load()
}

// end is for a request that has no server left to try. An earlier reply tells its client more than a later failure.
func (course *retry) end(r *message.Request, call *Call, err error) (message.Reply, error) {
	kept := course.last
	if kept == nil || r.Err() != nil {
		return nil, err
	}
	if call.Tried != nil {
		*call.Tried = kept.attempt
	}
	if !kept.whole {
		return nil, &message.Refusal{Status: kept.head.Status, Reason: "no other server answered"}
	}
	return kept, nil
}

// A keptReply is a copy of a reply, which holds neither a connection nor a place at its server.
type keptReply struct {
	head    message.Response
	body    bytes.Buffer
	whole   bool
	attempt Attempt
}

// keepReply also lets the reply's connection be used again, if it gets the whole body.
func keepReply(reply message.Reply) *keptReply {
	head := reply.Head()
	kept := &keptReply{head: message.Response{Status: head.Status, Reason: bytes.Clone(head.Reason), Length: head.Length}}
	for _, field := range head.Header.Fields {
		kept.head.Header.AddBytes(string(field.Name), field.Value)
	}
	interrupted := make(chan struct{})
	patience := time.AfterFunc(maxKeepWait, func() {
		reply.Interrupt()
		close(interrupted)
	})
	_, err := io.CopyN(&kept.body, reply, maxKeptReply+1)
	if !patience.Stop() {
		<-interrupted // the reply may be another request's once it is closed
	}
	kept.whole = err == io.EOF //nolint:errorlint // an error that wraps io.EOF is no clean end
	return kept
}

func (k *keptReply) Head() *message.Response    { return &k.head }
func (k *keptReply) Read(p []byte) (int, error) { return k.body.Read(p) }
func (k *keptReply) Next() ([]byte, error)      { return k.body.Next(k.body.Len()), io.EOF }
func (*keptReply) Ready() bool                  { return true }
func (*keptReply) Trailer() *message.Header     { return nil }
func (*keptReply) Interrupt()                   {}
func (*keptReply) Takeover() (net.Conn, error)  { return nil, errors.ErrUnsupported }
func (*keptReply) Close() error                 { return nil }
