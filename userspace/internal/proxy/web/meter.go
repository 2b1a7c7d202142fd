package web

import (
	"net"
	"net/http"

	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
)

// A meteredWriter notes what was sent, whichever stage sends it.
type meteredWriter struct {
	message.ResponseWriter
	status int               // of the final head; 0 until there is one
	sent   int64             // bytes of the body that the protocol accepted
	values *accesslog.Values // nil unless the log has a template
}

func (w *meteredWriter) WriteHead(head *message.Response) error {
	err := w.ResponseWriter.WriteHead(head)
	if err == nil && head.Status >= http.StatusOK {
		w.status = head.Status
		gatherReply(w.values, head)
	}
	return err
}

func (w *meteredWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	w.sent += int64(n)
	return n, err
}

func (w *meteredWriter) WriteSpan(from stream.Conn, length int64) (n int64, err error) {
	if inner, ok := w.ResponseWriter.(stream.SpanWriter); ok {
		n, err = inner.WriteSpan(from, length)
		w.sent += n
	}
	return n, err
}

func (w *meteredWriter) Takeover(head *message.Response) (net.Conn, error) {
	conn, err := w.ResponseWriter.Takeover(head)
	if err == nil {
		w.status = head.Status
		gatherReply(w.values, head)
	}
	return conn, err
}

// meterWriter puts x.meter in the reply's way, unless it is there.
func (x *exchange) meterWriter() {
	if x.meter.ResponseWriter == nil {
		x.meter.ResponseWriter, x.writer = x.writer, &x.meter
	}
}

// A countedBody notes how much of an upload was read.
type countedBody struct {
	message.Body
	received int64
	to       stream.SpanWriter // during ReadSpan
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.Body.Read(p)
	b.received += int64(n)
	return n, err
}

func (b *countedBody) Next() ([]byte, error) {
	piece, err := b.Body.Next()
	b.received += int64(len(piece))
	return piece, err
}

func (b *countedBody) AwaitWhole() bool {
	inner, able := b.Body.(stream.WholeAwaiter)
	return able && inner.AwaitWhole()
}

func (b *countedBody) ReadSpan(w stream.SpanWriter) error {
	b.to = w
	return stream.OfferSpan(b.Body, b)
}

func (b *countedBody) WriteSpan(from stream.Conn, length int64) (int64, error) {
	n, err := b.to.WriteSpan(from, length)
	b.received += n
	return n, err
}
