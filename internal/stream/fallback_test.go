package stream

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func pair(t *testing.T) (near, far Conn) {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, far = From(must.Get(net.Dial("tcp", listener.Addr().String()))), From(must.Get(listener.Accept()))
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestWaitingLosesNoByte(t *testing.T) {
	near, far := pair(t)
	left, right := net.Pipe()
	for reader, writer := range map[Conn]net.Conn{near: far, From(left): right} {
		if reader.Readable() || From(reader) != reader {
			t.Error("a new connection is readable, or is wrapped twice")
		}
		go func() { _, _ = io.WriteString(writer, "hello"); writer.Close() }()
		if err := reader.WaitReadable(); err != nil || !reader.Readable() {
			t.Errorf("not readable: %v", err)
		}
		if got := string(must.Get(io.ReadAll(reader))); got != "hello" || !errors.Is(reader.WaitReadable(), io.EOF) {
			t.Errorf("got %q, or no end after it", got)
		}
	}
}

func TestAHalfCloseAndAResetAreToldWithoutReading(t *testing.T) {
	near, far := pair(t)
	resets := make(chan bool, 2)
	near.OnPeerGone(func(reset bool) { resets <- reset })
	if _ = far.CloseWrite(); <-resets {
		t.Error("a half-close is told as a reset")
	}
	if _ = far.Abort(); !<-resets {
		t.Error("a reset is told as a half-close")
	}
}

func TestAnAbortIsNotACleanEnd(t *testing.T) {
	near, far := pair(t)
	_ = far.Abort()
	if _, err := io.ReadAll(near); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestAResetThatAWriteMetFirstIsNotACleanEnd(t *testing.T) {
	for _, polled := range []bool{false, true} {
		near, far := pair(t)
		_ = far.Abort()
		for err := error(nil); err == nil; {
			_, err = io.WriteString(near, "x")
		}
		if polled && !near.Readable() {
			t.Error("the reset is not readable")
		}
		if _, err := io.ReadAll(near); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("polled %t: got %v", polled, err)
		}
	}
}

func TestClosingBothDirectionsIsACleanEnd(t *testing.T) {
	near, far := pair(t)
	_ = near.CloseWrite()
	must.Get(io.ReadAll(far))
	far.Close()
	if _, err := io.ReadAll(near); err != nil {
		t.Errorf("got %v", err)
	}
}
