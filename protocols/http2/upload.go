package http2

import (
	"io"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// continueTimeout is how long a body waits for a 100 that the server may not know to send.
const continueTimeout = time.Second

// An upload is the state of the task that sends a request's body while the reply is read.
type upload struct {
	decided, wanted bool  // the server's answer to the expectation
	touched         bool  // the body has been asked for
	reading         bool  // and has not ended
	bodyErr         error // the body's own failure, if that is what ended the stream
}

func (k *call) startUpload() {
	k.uploading.Add(1)
	k.conn.tasks.Start(k)
}

// permit ends the wait for a 100. The first answer stays.
func (k *call) permit(wanted bool) {
	if !k.decided {
		k.decided, k.wanted = true, wanted
		k.sendable.open()
	}
}

// Run sends the body. It takes the lock.
func (k *call) Run() {
	defer k.uploading.Done()
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	if k.request.ExpectsContinue && !k.awaitPermission() {
		return
	}
	for k.err == nil && !k.sent {
		k.sendPiece()
	}
	k.readable.open() // the response timeout starts
}

func (k *call) awaitPermission() bool {
	deadline := after(continueTimeout)
	for !k.decided && k.err == nil {
		if !k.sendable.wait(&k.conn.mu, deadline) {
			return true
		}
	}
	return k.wanted
}

// sendPiece lets go of the lock while it reads. A failure of any kind shows in k.err.
func (k *call) sendPiece() {
	k.touched, k.reading = true, true
	k.conn.mu.Unlock()
	piece, trailer, last, err := k.nextPiece()
	k.conn.mu.Lock()
	k.reading = !last
	if err != nil && k.err == nil {
		k.bodyErr = err
		k.reset(http2.ErrCodeCancel, sending.ErrAborted)
	}
	if k.sendData(piece) == nil && last {
		_ = k.sendEnd(trailer)
	}
}

// nextPiece reads and counts a piece of the body, without the lock.
func (k *call) nextPiece() (piece []byte, trailer *message.Header, last bool, err error) {
	body := k.request.Body
	piece, err = body.Next()
	if last = err == io.EOF; err == nil || last { //nolint:errorlint // a wrapped io.EOF is a failure
		err = k.unsent.Take(piece)
	}
	if err != nil || !last {
		return piece, nil, false, err
	}
	if err := k.unsent.End(); err != nil {
		return nil, nil, false, err
	}
	return piece, body.Trailer(), true, nil
}
