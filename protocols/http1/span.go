package http1

import (
	"time"

	"github.com/cutwater/cutwater/internal/stream"
)

const (
	// minSpan is the least for which splicing costs less than copying.
	minSpan = 128 << 10
	// spanTime bounds a splice's waits for the server. Next then takes over, which knows whom to blame for silence.
	spanTime = 100 * time.Millisecond
)

// ReadSpan implements stream.SpanReader.
func (r *reply) ReadSpan(w stream.SpanWriter) error {
	if r.framing != byLength || r.remaining < minSpan || len(r.in.unread) > 0 || r.state.Load() != bodyOpen {
		return nil
	}
	_ = r.in.conn.SetReadDeadline(after(spanTime)) // Next reports a dead connection
	n, err := w.WriteSpan(r.in.conn, r.remaining)
	r.remaining -= n
	return err
}

// WriteSpan implements stream.SpanWriter.
func (x *exchange) WriteSpan(from stream.Conn, length int64) (int64, error) {
	o := &x.out
	if x.phase != inBody || x.bodiless || o.held != nil || o.framing != byLength || length > o.remaining || x.conn.peer.TLS != nil {
		return 0, nil
	}
	x.span = stream.Span{From: from, Length: length, Pace: &x.request}
	o.renewDeadline()
	x.activity.Add(1)
	n, err := o.conn.ReadFrom(&x.span)
	o.remaining -= n
	return n, x.noteSent(err)
}
