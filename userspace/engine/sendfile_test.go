package engine

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
)

// A testFile is a stream.File of random bytes, and the pace of its sending.
type testFile struct {
	*os.File
	content     []byte
	before      func() // runs ahead of each sendfile
	descriptor  int
	stall       time.Duration
	copied      atomic.Int64
	hasProgress atomic.Bool
}

func newTestFile(t *testing.T, size int) *testFile {
	path, content := filepath.Join(t.TempDir(), "file"), make([]byte, size)
	must.Get(rand.NewChaCha8([32]byte{}).Read(content))
	check(os.WriteFile(path, content, 0o600))
	file := must.Get(os.OpenFile(path, os.O_RDWR, 0))
	t.Cleanup(func() { _ = file.Close() })
	return &testFile{File: file, content: content, before: func() {}, descriptor: int(file.Fd()), stall: patience}
}

func (f *testFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.copied.Add(int64(n))
	return n, err
}

func (f *testFile) Control(use func(int)) error {
	f.before()
	use(f.descriptor)
	return nil
}

func (f *testFile) NoteProgress()            { f.hasProgress.Store(true) }
func (f *testFile) StallDeadline() time.Time { return time.Now().Add(f.stall) }

// send offers the file from offset on, and then does the caller's part.
func (f *testFile) send(c *Conn, offset int64) <-chan error {
	return background(func() error {
		length := int64(len(f.content)) - offset
		n, err := c.ReadFrom(&stream.FileSpan{File: f, Offset: offset, Length: length, Pace: f})
		if err == nil {
			_, err = io.CopyN(c, io.NewSectionReader(f, offset+n, length-n), length-n)
		}
		return err
	})
}

func TestAFileFollowsEarlierOutputAndIsHardlyCopied(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		for _, kind := range []string{"tcp", "unix"} {
			l := listen(t, e, kind)
			peer, c, file := dialPlain(t, l), must.Get(l.Accept()).(*Conn), newTestFile(t, 3*minFileSpan)
			early := fill(t, c)
			outcome := file.send(c, 7)
			want := append(make([]byte, early), file.content[7:]...)
			got := make([]byte, len(want))
			must.Get(io.ReadFull(peer, got))
			if check(receive(t, outcome)); !bytes.Equal(got, want) {
				t.Errorf("%s: the bytes arrived changed", kind)
			}
			if copied := file.copied.Load(); copied != copiedTail+1 || !file.hasProgress.Load() {
				t.Errorf("%s: %d bytes were copied; progress was noted: %v", kind, copied, file.hasProgress.Load())
			}
		}
	})
}

func TestAFileThatRefusesSendfileIsCopied(t *testing.T) {
	c, peer := connect(t, start(t, Options{Workers: 1}))
	file, got := newTestFile(t, minFileSpan), make([]byte, minFileSpan)
	file.descriptor = -1
	outcome := file.send(c, 0)
	must.Get(io.ReadFull(peer, got))
	if check(receive(t, outcome)); !bytes.Equal(got, file.content) {
		t.Error("the bytes arrived changed")
	}
}

// A truncation zeroes the rest of the new last page, also where a socket's queue refers to that page.
func TestAFileThatShrinksInTheSocketsQueueIsNotCompleted(t *testing.T) {
	c, peer := connect(t, start(t, Options{Workers: 1}))
	check(peer.SetReadBuffer(64 << 10))
	file := newTestFile(t, minFileSpan)
	outcome := file.send(c, 0)
	const unread = 512 << 10 // more than the peer's socket holds, and less than ours
	must.Get(io.CopyN(io.Discard, peer, minFileSpan-unread))
	must.Eventually(t, "all but the last byte is under way", func() bool { return file.copied.Load() >= copiedTail })
	check(file.Truncate(minFileSpan - copiedTail - 100))
	must.Get(io.CopyN(io.Discard, peer, unread-1))
	wantError(t, "sending", receive(t, outcome), io.EOF)
}

func TestSendingAFileEndsWithItsConnection(t *testing.T) {
	e := start(t, Options{Workers: 1})
	file := newTestFile(t, minFileSpan)
	check(file.Truncate(1 << 30))
	for name, test := range map[string]struct {
		end   func(c *Conn, peer *net.TCPConn)
		stall time.Duration
	}{
		"a stall":  {func(*Conn, *net.TCPConn) {}, 50 * time.Millisecond},
		"a reset":  {func(_ *Conn, peer *net.TCPConn) { reset(peer) }, time.Hour},
		"an abort": {func(c *Conn, _ *net.TCPConn) { _ = c.Abort() }, time.Hour},
	} {
		c, peer := connect(t, e)
		file.stall = test.stall
		check(c.SetWriteDeadline(time.Now().Add(time.Second)))
		outcome := background(func() error {
			_, err := c.ReadFrom(&stream.FileSpan{File: file, Length: 1 << 30, Pace: file})
			return err
		})
		must.Get(peer.Read(make([]byte, 1)))
		if test.end(c, peer); receive(t, outcome) == nil {
			t.Errorf("%s went unnoticed", name)
		}
	}
}

func TestAWaitForTheDiskHoldsUpNoOtherConnection(t *testing.T) {
	e := start(t, Options{Workers: 1})
	l := listen(t, e, "tcp")
	serveEcho(l)
	c, _ := connect(t, e)
	file, stuck, freed := newTestFile(t, minFileSpan), make(chan struct{}), make(chan struct{})
	file.before = func() { close(stuck); <-freed }
	outcome := file.send(c, 0)
	receive(t, stuck)
	wantEcho(t, dialPlain(t, l))
	check(c.Abort())
	close(freed)
	wantError(t, "sending", receive(t, outcome), net.ErrClosed)
}

func TestALentSocketIsClosedOnlyOnceItIsBack(t *testing.T) {
	e := start(t, Options{Workers: 1})
	c, _ := connect(t, e)
	holds(c, func() bool { c.lent = true; return true })()
	check(c.Abort())
	must.Eventually(t, "the loop has looked", holds(c, func() bool { return !c.scheduled }))
	if holds(c, func() bool { c.lent = false; c.worker.schedule(c); return c.released })() {
		t.Error("the descriptor was closed while it was in use")
	}
	must.Eventually(t, "it is closed", holds(c, func() bool { return c.released }))
}
