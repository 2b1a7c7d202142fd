// Package relay carries bytes both ways between two connections.
package relay

import (
	"io"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/stream"
)

// pieceSize is the most that a relay holds for each direction, and only while bytes move.
const pieceSize = 32 << 10

// Options adjust a relay. The zero value passes everything, for as long as it takes.
type Options struct {
	// Stall is the longest silence in both directions at once; zero means no limit.
	Stall time.Duration
	// FromClient and FromServer, unless nil, see what that side sends.
	FromClient, FromServer Filter
}

// Run copies both ways, and returns when both have ended. One direction's clean end leaves the other
// running. A failure or a stall resets both connections. The caller closes them afterwards.
func Run(client, server stream.Conn, options Options) (toClient, toServer int64) {
	r := &relay{client: client, server: server, stall: options.Stall}
	if r.stall > 0 {
		r.watchdog = time.AfterFunc(r.stall, r.abort)
		defer r.watchdog.Stop()
	}
	var other sync.WaitGroup
	other.Go(func() { toClient = r.carry(client, server, options.FromServer) })
	toServer = r.carry(server, client, options.FromClient)
	other.Wait()
	return toClient, toServer
}

type relay struct {
	client, server stream.Conn
	stall          time.Duration
	watchdog       *time.Timer // nil without a limit
}

func (r *relay) abort() {
	_, _ = r.client.Abort(), r.server.Abort()
}

func (r *relay) progress() {
	if r.watchdog != nil {
		r.watchdog.Reset(r.stall)
	}
}

// carry copies one way until the end of input, and passes that on too.
func (r *relay) carry(to, from stream.Conn, filter Filter) (copied int64) {
	var err error
	for err == nil {
		if err = from.WaitReadable(); err == nil {
			var n int
			n, err = copyPiece(to, from, filter)
			copied += int64(n)
			r.progress()
		}
	}
	if err == io.EOF && to.CloseWrite() == nil { //nolint:errorlint // an error that wraps io.EOF is no clean end
		return copied
	}
	_ = to.Flush() // what came before the failure is still owed
	r.abort()
	return copied
}

func copyPiece(to io.Writer, from io.Reader, filter Filter) (int, error) {
	piece := buffer.Get(pieceSize)
	defer piece.Release()
	n, err := from.Read(piece.B[:pieceSize])
	if n > 0 {
		if written, err := pass(to, piece.B[:n], filter); err != nil {
			return written, err
		}
	}
	return n, err
}
