package http2

import (
	"io"
	"time"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/protocols/internal/sending"
	"github.com/cutwater/cutwater/protocols/message"
)

// continueTimeout is how long a body waits for a 100 that the server may not know to send.
const continueTimeout = time.Second

// An upload is the state of sending a request's body, which goes on while the reply is read.
type upload struct {
	decided, wanted bool  // the server's answer to the expectation
	touched         bool  // the body has been asked for
	reading         bool  // and has not ended
	bodyErr         error // the body's own failure, if that is what ended the stream

	// What has been read, and not yet sent.
	piece   []byte
	last    bool
	closing *message.Header // the request's trailer
}

// startUpload sends what takes no waiting, which for most calls is all. It leaves the rest to a task.
func (k *call) startUpload() {
	for !k.sent && !k.request.ExpectsContinue && k.bodyIsReady() && k.readPiece() {
		if k.closing != nil || !k.hasRoomFor(len(k.piece)) {
			break
		}
		k.sendPiece()
	}
	if k.err != nil || k.sent {
		return
	}
	k.uploading.Add(1)
	k.conn.tasks.Go(k.task)
}

// permit ends the wait for a 100. The first answer stays.
func (k *call) permit(wanted bool) {
	if !k.decided {
		k.decided, k.wanted = true, wanted
		k.sendable.open()
	}
}

// run sends the body. It takes the lock.
func (k *call) run() {
	defer k.uploading.Done()
	k.conn.mu.Lock()
	defer k.conn.mu.Unlock()
	if k.request.ExpectsContinue && !k.awaitPermission() {
		return
	}
	for k.readPiece() {
		k.sendPiece()
	}
	k.readable.open() // the response timeout starts
}

func (k *call) awaitPermission() bool {
	deadline := clock.After(continueTimeout)
	for !k.decided && k.err == nil {
		if !k.conn.wait(&k.sendable, deadline) {
			return true
		}
	}
	return k.wanted
}

// readPiece reports whether there is something to send. A failure of any kind shows in k.err.
func (k *call) readPiece() bool {
	if k.err != nil || k.sent || len(k.piece) > 0 || k.last {
		return k.err == nil && !k.sent
	}
	k.touched, k.reading = true, true
	var err error
	k.piece, k.closing, k.last, err = k.nextPiece()
	k.reading = !k.last
	if err != nil && k.err == nil {
		k.bodyErr = err
		k.reset(http2.ErrCodeCancel, sending.ErrAborted)
	}
	return k.err == nil
}

func (k *call) sendPiece() {
	if k.sendData(k.piece) == nil && k.last {
		_ = k.sendEnd(k.closing) // kept in k.err
	}
	k.piece = nil
}

// bodyIsReady lets go of the lock while it asks.
func (k *call) bodyIsReady() bool {
	k.conn.mu.Unlock()
	defer k.conn.mu.Lock()
	return k.request.Body.Ready()
}

// nextPiece reads and counts a piece of the body. It lets go of the lock meanwhile.
func (k *call) nextPiece() (piece []byte, trailer *message.Header, last bool, err error) {
	k.conn.mu.Unlock()
	defer k.conn.mu.Lock()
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
