package http1

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

var errUnsendable = errors.New("the request's method, target or host cannot be written in HTTP/1.1")

// prepare gathers the request's head and as much of a small body as has arrived, but sends nothing.
// It reports whether that is the whole request, and whether the body was touched.
func (c *ClientConn) prepare() (whole, touched bool, err error) {
	r := c.out.request
	if !grammar.IsToken(r.Method) || !grammar.IsTarget(r.Target) || !grammar.IsValue(r.Host) {
		return false, false, errUnsendable
	}
	c.holdHead(r)
	if r.Body == nil {
		return true, false, c.out.end(nil)
	}
	// A large body is not touched until the head has left, so it can still go to another server.
	for limit := c.out.size() + smallBody; !whole && err == nil; touched = true {
		if r.ExpectsContinue || r.Length > smallBody || c.out.size() > limit || !r.Body.Ready() {
			break
		}
		var piece []byte
		piece, whole, err = c.nextPiece()
		if c.out.add(piece); whole {
			err = c.out.end(r.Body.Trailer())
		}
	}
	return whole, touched, err
}

func (c *ClientConn) holdHead(r *message.Request) {
	b := c.out.room(len(r.Method) + len(r.Target) + len(r.Host) + len(r.Upgrade) + fieldsSize(r.Header.Fields))
	b = append(append(append(b, r.Method...), ' '), r.Target...)
	b = append(append(append(b, " HTTP/1.1\r\nHost: "...), r.Host...), crlf...)
	b, _ = appendFields(b, &r.Header)
	b = appendUpgrade(b, r.Upgrade)
	if len(r.Upgrade) > 0 && r.Body != nil {
		// Some parsers skip the body of any offer. If the server declines, they read it as the next request.
		b, c.doubtful = append(b, "Connection: close\r\n"...), true
	}
	if r.AcceptsTrailers {
		b = append(b, "Connection: TE\r\nTE: trailers\r\n"...)
	}
	if r.ExpectsContinue && r.Body != nil {
		b = append(b, "Expect: 100-continue\r\n"...)
	}
	switch {
	case r.Body != nil && r.Length < 0:
		c.out.framing, c.out.remaining = byChunks, message.UnknownLength
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
	case r.Length > 0, r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		c.out.remaining = sending.Remaining(max(r.Length, 0))
		b = appendLength(b, int64(c.out.remaining))
	}
	c.out.held.B = append(b, crlf...)
}

// nextPiece reads and counts a piece of the request's body.
func (c *ClientConn) nextPiece() (piece []byte, last bool, err error) {
	piece, err = c.out.request.Body.Next()
	if last = err == io.EOF; err == nil || last { //nolint:errorlint // a wrapped io.EOF is a failure
		err = c.out.remaining.Take(piece)
	}
	if err != nil {
		return nil, false, err
	}
	return piece, last, nil
}

// send writes what prepare gathered, and leaves the rest of the body to a goroutine.
func (c *ClientConn) send(whole, touched bool, responseTimeout time.Duration) error {
	// A large write may wait for a server that is answering instead of reading.
	inline := !touched || c.out.size() <= 2*smallBody
	if inline {
		if err := c.out.flush(); err != nil {
			return sendFailure(err, touched)
		}
	}
	if whole && inline {
		_ = c.in.conn.SetReadDeadline(clock.After(responseTimeout)) // the read reports a dead connection
	} else {
		c.upload = startUpload(c, whole, responseTimeout)
	}
	return nil
}

// sendFailure explains a failed first write. The server lacks a whole request, so it has not acted.
func sendFailure(err error, touched bool) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("sending the request: %w", err)
	case touched:
		return fmt.Errorf("%w: %w", message.ErrNoReply, err)
	}
	return fmt.Errorf("%w: %w", message.ErrNotSent, err)
}
