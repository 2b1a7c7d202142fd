package engine

import (
	"io"
	"net"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func wantTuned(t *testing.T, c *Conn) {
	t.Helper()
	if must.Get(unix.GetsockoptInt(int(c.socket), unix.IPPROTO_TCP, unix.TCP_NODELAY)) == 0 ||
		must.Get(unix.GetsockoptInt(int(c.socket), unix.SOL_SOCKET, unix.SO_KEEPALIVE)) == 0 ||
		must.Get(unix.GetsockoptInt(int(c.socket), unix.IPPROTO_TCP, unix.TCP_KEEPIDLE)) != 60 {
		t.Error("a connection lacks TCP_NODELAY or keep-alive")
	}
}

// foreignSocket listens as a supervisor would.
func foreignSocket(t *testing.T, address string) (*net.TCPListener, *os.File) {
	l := must.Get(net.Listen("tcp", address)).(*net.TCPListener)
	file := must.Get(l.File())
	t.Cleanup(func() { _, _ = l.Close(), file.Close() })
	return l, file
}

func TestAdoptedSocketOutlivesTheListener(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		original, file := foreignSocket(t, "127.0.0.1:0")
		dialPlain(t, original)
		l := must.Get(e.Adopt(file))
		for range 3 { // The first was queued before the options were set.
			wantTuned(t, must.Get(l.Accept()).(*Conn))
			wantTuned(t, dial(e, l))
		}
		must.Get(l.Accept())
		check(l.Close())
		_, err := l.Accept()
		wantError(t, "Accept", err, net.ErrClosed)

		client := dialPlain(t, original)
		serveEcho(must.Get(e.Adopt(file)))
		wantEcho(t, client)
	})
}

func TestAdoptRefusesOtherSockets(t *testing.T) {
	e := start(t, Options{Workers: 1})
	original, first := foreignSocket(t, "127.0.0.1:0")
	_, second := foreignSocket(t, "127.0.0.1:0")
	connected := must.Get(dialPlain(t, original).(*net.TCPConn).File())
	defer connected.Close()
	for name, files := range map[string][]*os.File{
		"none": nil, "nil": {nil}, "two addresses": {first, second}, "not listening": {connected},
	} {
		if _, err := e.Adopt(files...); err == nil {
			t.Errorf("%s: adopted", name)
		}
	}
	if must.Get(e.Adopt(first)).Add(second) == nil {
		t.Error("added a socket of another address")
	}
}

func TestAddedSocketsAreServed(t *testing.T) {
	e := start(t, Options{Workers: 1})
	l := listen(t, e, "tcp")
	serveEcho(l)
	wantEcho(t, dialPlain(t, l))
	socket := must.Get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	file := os.NewFile(uintptr(socket), "")
	defer file.Close()
	check(sharePort(socket))
	check(unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: l.Addr().(*net.TCPAddr).Port}))
	check(unix.Listen(socket, 64))
	check(l.Add(file))
	for range 40 {
		wantEcho(t, dialPlain(t, l))
	}
}

func TestListenNeverSharesAnAddress(t *testing.T) {
	e := start(t, Options{Workers: 2})
	for _, kind := range []string{"tcp", "unix", "abstract"} {
		l := listen(t, e, kind)
		_, err := e.Listen(l.Addr().Network(), l.Addr().String())
		wantError(t, kind, err, unix.EADDRINUSE)
		check(l.Close())
		must.Get(e.Listen(l.Addr().Network(), l.Addr().String()))
	}
}

func TestAddressesAreUnmapped(t *testing.T) {
	e := start(t, Options{Workers: 1})
	l := must.Get(e.Listen("tcp", ":0"))
	target := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.2"), uint16(l.Addr().(*net.TCPAddr).Port))
	client := must.Get(e.DialContext(t.Context(), "tcp", target.String())).(*Conn)
	server := must.Get(l.Accept()).(*Conn)
	if server.LocalAddrPort() != target || client.RemoteAddrPort() != target ||
		server.RemoteAddrPort() != client.LocalAddrPort() || !server.RemoteAddrPort().Addr().Is4() {
		t.Errorf("client %v to %v, server %v to %v",
			client.LocalAddrPort(), client.RemoteAddrPort(), server.LocalAddrPort(), server.RemoteAddrPort())
	}
}

func TestPanicEndsOneConnection(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		serve(l, func(c *Conn) {
			c.OnPeerGone(func(bool) { panic("in a callback") })
			for request := make([]byte, 4); ; must.Get(c.Write(request)) {
				if _, err := io.ReadFull(c, request); err != nil {
					return
				} else if string(request) == "boom" {
					panic("in a handler")
				}
			}
		})
		bystander, victim, leaver := dialPlain(t, l), dialPlain(t, l), dialPlain(t, l)
		must.Get(victim.Write([]byte("boom")))
		_, err := io.ReadAll(victim)
		wantError(t, "the victim's Read", err, unix.ECONNRESET)
		wantEcho(t, leaver)
		check(leaver.Close())
		must.Eventually(t, "both panics are counted", func() bool { return e.Stats().Panics == 2 })
		wantEcho(t, bystander)
	})
}
