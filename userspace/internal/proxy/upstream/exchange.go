package upstream

import (
	"errors"
	"io"
	"net"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

// A carrier is a connection that has been set aside for one round trip.
type carrier interface {
	message.RoundTripper
	// release gives it back. clean says that the exchange neither failed nor took the connection over.
	release(clean bool)
}

// An exchange stands in for a reply, so that closing the reply frees its connection and its place in
// the server's load.
type exchange struct {
	message.Reply
	carrier   carrier
	spare     *spare // nil unless the carrier waits for the same client afterwards
	request   *message.Request
	upload    watchedBody
	takenOver bool
	recycled  bool        // it is one of streamExchanges
	ending    atomic.Bool // the client may have all of the reply, and send its next request, before Close

	member *member
	load   *load
}

// send waits for the reply's head. After an error the carrier has been released.
func (x *exchange) send(r *message.Request, call *Call) (err error) {
	x.watch(r, call)
	if call.Params == nil {
		x.Reply, err = x.carrier.RoundTrip(r, call.CallOptions)
	} else {
		x.Reply, err = x.callScript(r, call)
	}
	if err != nil {
		r.Body = x.upload.Body
		passOnExpiry(r, err)
		x.releaseAfter(err)
	} else if p, added := x.upload.Body.(*replay); added {
		p.final.Store(true)
	}
	return err
}

func (x *exchange) release(clean bool) {
	if x.spare != nil {
		x.spare.release(clean)
	} else {
		x.carrier.release(clean)
	}
}

// releaseAfter ends a failed exchange. A refusal of our own leaves an HTTP/2 connection as good as it was.
func (x *exchange) releaseAfter(err error) {
	_, shared := x.carrier.(*sharedConn)
	_, refused := errors.AsType[*message.Refusal](err)
	x.release(shared && refused)
}

// watch takes r on, and puts a watchedBody in place of its body. It is kept out of line so that its
// frame is not under the round trip's.
//
//go:noinline
func (x *exchange) watch(r *message.Request, call *Call) {
	x.request, x.upload = r, watchedBody{Body: r.Body}
	if r.Body != nil {
		if call.signsIn {
			x.upload.moved = make(chan struct{}, 1)
		}
		_, shared := x.carrier.(*sharedConn)
		x.upload.dropsTrailer = shared && !announcesTrailer(r)
		r.Body = &x.upload
	}
}

// Next passes a piece of the reply on, and reports a server that breaks it off.
func (x *exchange) Next() ([]byte, error) {
	piece, err := x.Reply.Next()
	if err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
		x.ending.Store(true)
	} else if err != nil {
		if passOnExpiry(x.request, err); !clientsFault(x.request, err) {
			x.member.countFailure(err)
		}
	}
	return piece, err
}

// ReadSpan implements stream.SpanReader.
func (x *exchange) ReadSpan(w stream.SpanWriter) error {
	if reply, ok := x.Reply.(stream.SpanReader); ok {
		return reply.ReadSpan(w)
	}
	return nil
}

// Takeover hands the byte stream over. Such a connection is never pooled again.
func (x *exchange) Takeover() (net.Conn, error) {
	x.takenOver = true
	if c, isHTTP1 := x.carrier.(*connection); isHTTP1 {
		skipTimeWait(c.socket, false) // no answer tells what the server has read
	}
	return x.Reply.Takeover()
}

// Detach implements message.Detacher. The stream keeps the request's place in the server's load.
func (x *exchange) Detach() (ended func()) {
	x.Reply.(message.Detacher).Detach() // only HTTP/1 can be taken over, and it need not hear of the end
	record, load := x.member.record, x.load
	x.load = nil
	return func() { record.leave(load) }
}

// Close ends the exchange. It must be called exactly once: x may be another request's after it.
func (x *exchange) Close() error {
	err := x.Reply.Close()
	m, load, recycled := x.member, x.load, x.recycled
	x.request.Body = x.upload.Body
	dropReplay(x.request)
	x.Reply, x.request, x.upload.Body, x.member, x.load = nil, nil, nil, nil, nil
	x.release(!x.takenOver)
	if load != nil {
		m.leave(load) // last, so that whoever waits for the place finds the connection
	}
	if recycled {
		*x = exchange{}
		streamExchanges.Put(x)
	}
	return err
}

// A watchedBody notes how far a request's body has been read.
type watchedBody struct {
	message.Body
	touched, ended atomic.Bool
	// written says that the last piece has been sent as well as read: only then is the trailer asked for.
	written atomic.Bool
	// dropsTrailer keeps a trailer off a shared connection if it comes too late to travel alone.
	dropsTrailer bool
	moved        chan struct{} // is told of each read; nil unless the request signs in
}

func (b *watchedBody) Trailer() *message.Header {
	b.written.Store(true)
	b.tell()
	if b.dropsTrailer {
		return nil
	}
	return b.Body.Trailer()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.touched.Store(true)
	n, err := b.Body.Read(p)
	b.note(err)
	return n, err
}

func (b *watchedBody) Next() ([]byte, error) {
	b.touched.Store(true)
	piece, err := b.Body.Next()
	b.note(err)
	return piece, err
}

// ReadSpan implements stream.SpanReader. A request that signs in must tell of each read.
func (b *watchedBody) ReadSpan(w stream.SpanWriter) error {
	if b.moved != nil {
		return nil
	}
	b.touched.Store(true)
	return stream.OfferSpan(b.Body, w)
}

func (b *watchedBody) note(err error) {
	b.ended.Store(err == io.EOF) //nolint:errorlint // an error that wraps io.EOF is no clean end
	b.tell()
}

func (b *watchedBody) tell() {
	select {
	case b.moved <- struct{}{}:
	default:
	}
}

// Interrupt spares a held body, which keeps no reader waiting and may be needed again.
func (b *watchedBody) Interrupt() {
	b.touched.Store(true)
	if !isHeld(b.Body) {
		b.Body.Interrupt()
	}
}
