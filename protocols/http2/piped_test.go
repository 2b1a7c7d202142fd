package http2

import (
	"io"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

// The peers of this file meet in memory, so that synctest's clock applies and it can tell when all wait.

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { isolated(t, test) })
}

// isolated starts with empty pools and no other test at work, so that the heap's growth is the test's own.
func isolated(t *testing.T, test func(*testing.T)) {
	for start := time.Now(); goleak.Find() != nil; {
		if time.Since(start) > patience {
			t.Fatal("an earlier test is still at work")
		}
	}
	emptyPools()
	defer emptyPools()
	synctest.Test(t, test)
}

func emptyPools() {
	runtime.GC()
	runtime.GC()
}

func servePiped(t *testing.T, f message.HandlerFunc) net.Conn {
	near, far := net.Pipe()
	server, done := &Server{Handler: f}, make(chan struct{})
	server.SetTimeouts(message.Timeouts{})
	go func() { _ = server.ServeConn(far); close(done) }()
	t.Cleanup(func() { near.Close(); <-done })
	return near
}

func connectPiped(t *testing.T, f message.HandlerFunc) *ClientConn {
	return must.Get(NewClientConn(t.Context(), servePiped(t, f), "http"))
}

var filler = make([]byte, 32<<10)

// endless is a handler whose reply never ends.
func endless(w message.ResponseWriter, _ *message.Request) {
	for err := error(nil); err == nil; {
		_, err = w.Write(filler)
	}
}

func readThenStall(size int) message.HandlerFunc {
	return func(w message.ResponseWriter, r *message.Request) {
		for left := size; left > 0; {
			piece, err := r.Body.Next()
			if left -= len(piece); err != nil {
				return
			}
		}
		untilCancelled(w, r)
	}
}

// A piped is a client that reads all frames and keeps to its windows, but opens none by itself.
type piped struct {
	*raw
	mu      sync.Mutex
	streams map[uint32]streamRecord // zero is the connection
}

type streamRecord struct {
	credit, updates int // the sum of the server's increments less what was sent, and their number
	data            int
	reset           bool
	code            http2.ErrCode
}

func dialPiped(t *testing.T, f message.HandlerFunc, settings ...http2.Setting) *piped {
	p := &piped{raw: newRaw(t, servePiped(t, f)), streams: map[uint32]streamRecord{}}
	_ = p.conn.SetDeadline(time.Time{})
	go func() {
		for frame, err := p.ReadFrame(); err == nil; frame, err = p.ReadFrame() {
			p.edit(frame.Header().StreamID, func(s *streamRecord) { s.note(frame) })
		}
	}()
	must.Get(io.WriteString(p.conn, http2.ClientPreface))
	_ = p.WriteSettings(settings...)
	return p
}

func (s *streamRecord) note(frame http2.Frame) {
	switch frame := frame.(type) {
	case *http2.WindowUpdateFrame:
		s.credit, s.updates = s.credit+int(frame.Increment), s.updates+1
	case *http2.DataFrame:
		s.data += len(frame.Data())
	case *http2.RSTStreamFrame:
		s.reset, s.code = true, frame.ErrCode
	}
}

func (p *piped) edit(id uint32, change func(*streamRecord)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.streams[id]
	change(&s)
	p.streams[id] = s
}

func (p *piped) stream(id uint32) streamRecord {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.streams[id]
}

// room waits for the server to do all that it will, and returns what the stream may then send.
func (p *piped) room(id uint32) int {
	synctest.Wait()
	return min(uploadWindows.first+p.stream(id).credit, initialWindow+p.stream(0).credit)
}

// upload sends a windowful in each round trip, until it has sent size bytes or gets no more room.
func (p *piped) upload(id uint32, size, frameSize int) (sent int) {
	for room := p.room(id); room > 0 && sent < size; room = p.room(id) {
		for room = min(room, size-sent); room > 0; {
			n := min(room, frameSize)
			_ = p.WriteData(id, false, filler[:n])
			p.edit(id, func(s *streamRecord) { s.credit -= n })
			p.edit(0, func(s *streamRecord) { s.credit -= n })
			room, sent = room-n, sent+n
		}
	}
	return sent
}
