package stream

import (
	"io"
	"time"
)

// A Span offers a connection's next bytes to a ReadFrom that can splice them. That takes as many as it
// likes, under both connections' deadlines, and Read yields the rest. Any other ReadFrom finds it empty.
type Span struct {
	From   Conn
	Length int64
	// Pace is told when bytes move, and then gives both connections' write deadline, which only moves
	// later. It runs on any goroutine, and must not block.
	Pace interface {
		NoteProgress()
		StallDeadline() time.Time
	}
}

func (*Span) Read([]byte) (int, error) { return 0, io.EOF }

// A SpanWriter is the writer of a body that may go from socket to socket.
type SpanWriter interface {
	// WriteSpan is Write for as many of from's next bytes as can be spliced, which may be none.
	WriteSpan(from Conn, length int64) (int64, error)
}

// A SpanReader is a body that may go from socket to socket.
type SpanReader interface {
	// ReadSpan offers w the rest of the body, if that is worth it. An error is w's.
	ReadSpan(w SpanWriter) error
}

// OfferSpan moves what it can of a body from socket to socket, if the body is able.
func OfferSpan(body any, w SpanWriter) error {
	if from, able := body.(SpanReader); able {
		return from.ReadSpan(w)
	}
	return nil
}

// A Gatherer is a connection that can let input collect in the kernel.
type Gatherer interface {
	// Gather waits, under the read deadline, until size bytes have arrived and reports whether they have.
	// It takes none of them, and may give up early.
	Gather(size int) bool
}

// A WholeAwaiter is a body that may arrive without being read, and so still go from socket to socket.
type WholeAwaiter interface {
	// AwaitWhole waits a short while, and reports whether all of the body has arrived.
	AwaitWhole() bool
}
