package web

import (
	"io"
	"net/http"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

// readPiece is how much of a plain reader, such as a file, is held at a time.
const readPiece = 32 << 10

// A content is what sending needs of a message.Body.
type content interface {
	Next() ([]byte, error)
	Ready() bool
	Trailer() *message.Header
}

// send is the way out for every final reply but a 101. It may edit head, and the caller still owns
// both arguments. The body may be nil; unless it is a message.Body, it is taken never to wait for a peer.
func (x *exchange) send(head *message.Response, body io.Reader) {
	if arriving, ok := body.(message.Body); ok {
		x.sendContent(head, arriving)
	} else if body == nil || x.request.Method == http.MethodHead {
		x.sendBytes(head, nil)
	} else {
		room := buffer.Get(readPiece)
		defer room.Release()
		x.stored = storedContent{reader: body, bytes: room.B[:readPiece]}
		x.sendContent(head, &x.stored)
	}
}

func (x *exchange) sendBytes(head *message.Response, body []byte) {
	if x.request.Method == http.MethodHead {
		body = nil
	}
	x.stored = storedContent{bytes: body}
	x.sendContent(head, &x.stored)
}

// sendContent aborts the exchange if the body or the client fails.
func (x *exchange) sendContent(head *message.Response, body content) {
	if head.Length == message.UnknownLength && isLongLived(&head.Header) {
		x.request.SetStallTimeout(x.route.Timeouts.StreamStall)
	}
	x.finishHead(head)
	var err error
	if x.route.Compress {
		err = x.passCompressed(head, body)
	} else {
		err = x.pass(head, body)
	}
	if err != nil {
		x.writer.Abort()
	}
}

// pass sends each part of a reply on as it arrives.
func (x *exchange) pass(head *message.Response, body content) error {
	w := x.writer
	if err := w.WriteHead(head); err != nil {
		return err
	}
	if !body.Ready() {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	for {
		piece, err := body.Next()
		if len(piece) > 0 {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		if err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
			break
		}
		if err == nil {
			err = splice(w, body)
		}
		if err != nil {
			return err
		}
	}
	if trailer := body.Trailer(); trailer != nil {
		return w.WriteTrailer(trailer)
	}
	return nil
}

// splice moves what it can of a large body from socket to socket.
func splice(w message.ResponseWriter, body content) error {
	if to, able := w.(stream.SpanWriter); able {
		return stream.OfferSpan(body, to)
	}
	return nil
}

// A storedContent is a body of our own: the bytes themselves, or what a reader puts in them.
type storedContent struct {
	reader io.Reader
	bytes  []byte
}

func (s *storedContent) Next() ([]byte, error) {
	if s.reader == nil {
		return s.bytes, io.EOF
	}
	n, err := s.reader.Read(s.bytes)
	return s.bytes[:n], err
}

func (*storedContent) Ready() bool              { return true }
func (*storedContent) Trailer() *message.Header { return nil }
