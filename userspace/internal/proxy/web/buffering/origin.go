// Package buffering keeps slow clients away from servers. It receives a request's body whole before a
// server is chosen, and can read a reply ahead of its client.
//
// An origin decides what is held. The bytes lie in a spool, in memory and then in a file without a
// name, and the process's one Store bounds all spools together.
package buffering

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

const (
	// DefaultMaxBody bounds a held body on a route without max_body.
	DefaultMaxBody = 1 << 30
	// smallBody is the largest announced length that buffer: auto holds.
	smallBody = 1 << 20
	// minGathered is the least for which splicing saves more than waiting in the kernel costs.
	minGathered = 256 << 10
	// smallReply fits a client's connection, and so never makes a server wait.
	smallReply = 32 << 10
)

// ErrTooLarge refuses a body that is over its route's bound.
var ErrTooLarge = &message.Refusal{Status: http.StatusRequestEntityTooLarge, Reason: "the body is too large"}

// Servers is an origin that knows what its servers speak. An upstream group is one.
type Servers interface {
	upstream.Origin
	MaySpeakHTTP1() bool
	SpeaksPlainHTTP1() bool
	SpeaksFastCGI() bool
}

// An origin holds bodies for one route.
type origin struct {
	store   *Store
	next    Servers
	all     bool
	maxBody int64
}

// Wrap returns the origin that a route with these settings sends its requests to.
func (s *Store) Wrap(next Servers, settings *config.Settings) upstream.Origin {
	if settings.Buffer == config.BufferNone {
		return next
	}
	return &origin{s, next, settings.Buffer == config.BufferAll, cmp.Or(settings.MaxBody, DefaultMaxBody)}
}

// RoundTrip fails with a *message.Refusal if it cannot hold a body, and with the body's own error if
// that fails. No server has then heard of the request.
func (o *origin) RoundTrip(r *message.Request, call upstream.Call) (message.Reply, error) {
	if r.Body == nil && !o.all {
		return o.next.RoundTrip(r, call)
	}
	return o.roundTripBuffered(r, &call)
}

func (o *origin) roundTripBuffered(r *message.Request, call *upstream.Call) (reply message.Reply, err error) {
	if o.holds(r) {
		reply, err = o.sendHeld(r, call)
	} else {
		reply, err = o.next.RoundTrip(r, *call)
	}
	if err == nil && o.all && readsAhead(r, reply.Head()) {
		c := o.store.claimFor(r, call.Client.Addr())
		c.spare = true
		reply = newReadAhead(reply, c)
	}
	return reply, err
}

// holds reports whether r has a body that is to be received whole.
func (o *origin) holds(r *message.Request) bool {
	switch {
	case r.Body == nil, r.Method == http.MethodConnect:
		return false
	case o.next.SpeaksFastCGI(): // it needs a length, and php-fpm runs a script on a body that was cut short
		return true
	case len(r.Upgrade) > 0:
		return false
	case hasType(&r.Header, grpcType), r.Header.Has("Trailer"): // a length would leave no place for a trailer
		return false
	case r.Length == message.UnknownLength:
		return o.all || o.next.MaySpeakHTTP1()
	}
	return o.all || r.Length <= smallBody
}

func (o *origin) sendHeld(r *message.Request, call *upstream.Call) (message.Reply, error) {
	if r.Length > o.maxBody {
		return nil, ErrTooLarge
	}
	c := o.store.claimFor(r, call.Client.Addr())
	c.scale = scaleFor(o.maxBody)
	if inKernel := (claim{store: o.store, client: c.client, spare: true}); o.gather(r, &inKernel) {
		defer inKernel.returnMemory()
		return o.next.RoundTrip(r, *call)
	}
	h := newHeldRequest(r, c)
	err := h.receive(o.maxBody)
	if err == nil {
		h.Reply, err = o.next.RoundTrip(r, *call)
	}
	if err != nil {
		h.release()
		return nil, err
	}
	return h, nil
}

// gather lets a large POST arrive in its socket, from where it is spliced with no copy. Such a body cannot
// be read twice, and only HTTP/2 sends a POST again. If gather reports false, it has taken no room and
// read nothing.
func (o *origin) gather(r *message.Request, c *claim) bool {
	body, able := r.Body.(stream.WholeAwaiter)
	if !able || r.Method != http.MethodPost || r.Length < minGathered || r.Length > maxInMemory ||
		!o.next.SpeaksPlainHTTP1() || buffer.Scarce() || !c.takeMemory(r.Length) {
		return false
	}
	if !body.AwaitWhole() {
		c.returnMemory()
		return false
	}
	r.ExpectsContinue = false // we have answered it
	return true
}

// readsAhead leaves out what may never end: a slow client must slow that down.
func readsAhead(r *message.Request, head *message.Response) bool {
	switch {
	case head.Status == http.StatusSwitchingProtocols, r.Method == http.MethodConnect, r.Method == http.MethodHead:
		return false
	case hasType(&head.Header, grpcType), hasType(&head.Header, "text/event-stream"):
		return false
	}
	return head.Length == message.UnknownLength || head.Length > smallReply
}

// grpcType begins the types of gRPC and gRPC-Web.
const grpcType = "application/grpc"

func hasType(header *message.Header, prefix string) bool {
	value := header.Get("Content-Type")
	return len(value) >= len(prefix) && bytes.EqualFold(value[:len(prefix)], []byte(prefix))
}
