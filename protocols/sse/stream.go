package sse

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/protocols/message"
)

// A Stream is a server's reply. Any goroutine may send on it until the handler returns, which ends it.
// Sending waits for a slow client, up to the request's stall timeout. The request's context ends when
// the client leaves.
type Stream struct {
	mu     sync.Mutex
	writer message.ResponseWriter
}

// Start sends the head of a stream at once.
func Start(w message.ResponseWriter) (*Stream, error) {
	head := message.Response{Status: http.StatusOK, Length: message.UnknownLength}
	head.Header.Add("Content-Type", contentType)
	head.Header.Add("Cache-Control", "no-cache")
	if err := w.WriteHead(&head); err != nil {
		return nil, err
	}
	if err := w.Flush(); err != nil {
		return nil, err
	}
	return &Stream{writer: w}, nil
}

// LastID returns the id of the last event that a reconnecting client saw, or "".
func LastID(r *message.Request) string { return string(r.Header.Get("Last-Event-ID")) }

// Send sends an event. After ErrInvalidEvent no byte has been sent, and the stream is still good.
func (s *Stream) Send(e Event) error {
	if err := e.Validate(); err != nil {
		return err
	}
	room := buffer.Get(e.usualSize())
	defer room.Release()
	return s.write(e.appendTo(room.B))
}

// SendPrepared is Send without the encoding.
func (s *Stream) SendPrepared(p Prepared) error { return s.write(p.bytes) }

// Comment sends text that clients ignore. It keeps proxies from ending a silent stream.
func (s *Stream) Comment(text string) error {
	return s.write(append(appendLines(nil, ": ", text), '\n'))
}

// Retry tells the client how long to wait before it reconnects, in whole milliseconds.
func (s *Stream) Retry(delay time.Duration) error {
	return s.write(append(strconv.AppendInt([]byte("retry: "), max(delay.Milliseconds(), 0), 10), "\n\n"...))
}

func (s *Stream) write(p []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.writer.Write(p)
	return err
}
