package http1

import (
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/internal/sending"
)

const (
	// minSpan is the least for which splicing costs less than copying.
	minSpan = 128 << 10
	// spanTime bounds a splice's waits for its source. Next then takes over, which knows whom to blame for silence.
	spanTime = 100 * time.Millisecond
	// gatherTime is how long a body may take to collect in the kernel. Copying a slower one costs little in any second.
	gatherTime = 250 * time.Millisecond
)

func (b *body) suitsSpan() bool {
	return b.framing == byLength && b.remaining >= minSpan && b.state.Load() == bodyOpen
}

// offerSpan keeps the last bytes back for Next.
func (b *body) offerSpan(w stream.SpanWriter, kept int64) error {
	if !b.suitsSpan() || len(b.in.unread) > 0 {
		return nil
	}
	_ = b.in.conn.SetReadDeadline(clock.After(spanTime)) // Next reports a dead connection
	n, err := w.WriteSpan(b.in.conn, b.remaining-kept)
	b.remaining -= n
	return err
}

// ReadSpan implements stream.SpanReader.
func (r *reply) ReadSpan(w stream.SpanWriter) error { return r.offerSpan(w, 0) }

// ReadSpan implements stream.SpanReader for a request. It keeps a byte back, so that no reply comes
// before the body is known to have ended.
func (b *body) ReadSpan(w stream.SpanWriter) error { return b.offerSpan(w, 1) }

// AwaitWhole implements stream.WholeAwaiter.
func (b *body) AwaitWhole() bool {
	conn, gathers := stream.Bare(b.in.conn).(stream.Gatherer)
	if !gathers || !b.suitsSpan() {
		return false
	}
	b.request.NoteProgress()
	_ = b.in.conn.SetWriteDeadline(b.request.StallDeadline()) // Next reports a dead connection
	_ = b.in.conn.SetReadDeadline(clock.After(gatherTime))    // likewise
	b.owner.beforeWait()
	missing := int(b.remaining) - len(b.in.unread)
	return missing <= 0 || conn.Gather(missing)
}

// WriteSpan implements stream.SpanWriter.
func (u *upload) WriteSpan(from stream.Conn, length int64) (int64, error) {
	o := &u.conn.out
	if o.held != nil || sending.Remaining(length) > o.remaining {
		return 0, nil
	}
	u.span = stream.Span{From: from, Length: length, Pace: o.request}
	o.renewDeadline()
	n, err := o.conn.ReadFrom(&u.span)
	o.remaining -= sending.Remaining(n)
	return n, err
}

// WriteSpan implements stream.SpanWriter.
func (x *exchange) WriteSpan(from stream.Conn, length int64) (int64, error) {
	o := &x.out
	if !x.Fits(length) || o.held != nil || x.conn.peer.TLS != nil {
		return 0, nil
	}
	x.span = stream.Span{From: from, Length: length, Pace: &x.request}
	o.renewDeadline()
	x.activity.Add(1)
	n, err := o.conn.ReadFrom(&x.span)
	return n, x.NoteSent(n, x.afterWrite(err))
}
