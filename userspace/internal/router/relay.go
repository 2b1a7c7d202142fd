package router

import (
	"io"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// relayPiece is the most that a relay holds for each direction, and only while bytes move.
const relayPiece = 32 << 10

// relay copies both ways, and returns when both have ended. One direction's clean end leaves the
// other running. A failure, or silence both ways for stall (unless zero), resets both connections.
func relay(a, b stream.Conn, stall time.Duration) (toA, toB int64) {
	abort := func() {
		_, _ = a.Abort(), b.Abort()
	}
	progress := func() {}
	if stall > 0 {
		watchdog := time.AfterFunc(stall, abort)
		defer watchdog.Stop()
		progress = func() { watchdog.Reset(stall) }
	}
	oneWay := func(to, from stream.Conn) int64 {
		copied, err := pump(to, from, progress)
		if err != nil {
			abort()
		}
		return copied
	}
	var other sync.WaitGroup
	other.Go(func() { toA = oneWay(a, b) })
	toB = oneWay(b, a)
	other.Wait()
	return toA, toB
}

// pump copies until the end of input, and passes that on too.
func pump(to, from stream.Conn, progress func()) (copied int64, err error) {
	for {
		err := from.WaitReadable()
		if err == nil {
			var n int
			n, err = copyPiece(to, from)
			copied += int64(n)
		}
		if err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is no clean end
			return copied, to.CloseWrite()
		}
		if err != nil {
			_ = to.Flush() // what came before the failure is still owed
			return copied, err
		}
		progress()
	}
}

func copyPiece(to io.Writer, from io.Reader) (int, error) {
	piece := buffer.Get(relayPiece)
	defer piece.Release()
	n, err := from.Read(piece.B[:relayPiece])
	if n > 0 {
		if written, err := to.Write(piece.B[:n]); err != nil {
			return written, err
		}
	}
	return n, err
}
