package e2e_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// tcpEnd is the client's or the server's end of a relayed connection. It ends with the test.
type tcpEnd struct {
	net.Conn
	t      *testing.T
	socket *net.TCPConn // under any TLS
}

func newTCPEnd(t *testing.T, conn net.Conn) tcpEnd {
	t.Cleanup(func() { conn.Close() })
	must.Succeed(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return tcpEnd{conn, t, conn.(*net.TCPConn)}
}

func dialTCP(t *testing.T, from rig.Host, address string) tcpEnd {
	t.Helper()
	conn, err := from.Dial(address, rig.Patience)
	must.Succeed(t, err)
	return newTCPEnd(t, conn)
}

// asClient starts TLS, and leaves the handshake running so that the test can accept the other end.
func (e tcpEnd) asClient(settings *tls.Config) tcpEnd {
	session := tls.Client(e.Conn, settings)
	go session.Handshake() //nolint:errcheck // The next read or write has its error.
	return tcpEnd{session, e.t, e.socket}
}

func (e tcpEnd) asServer(certificate rig.Certificate) tcpEnd {
	e.t.Helper()
	pair, err := tls.LoadX509KeyPair(certificate.CertFile, certificate.KeyFile)
	must.Succeed(e.t, err)
	session := tls.Server(e.Conn, &tls.Config{Certificates: []tls.Certificate{pair}})
	must.Succeed(e.t, session.Handshake())
	return tcpEnd{session, e.t, e.socket}
}

func (e tcpEnd) send(text string) {
	e.t.Helper()
	_, err := io.WriteString(e, text)
	must.Succeed(e.t, err)
}

func (e tcpEnd) expect(text string) {
	e.t.Helper()
	got := make([]byte, len(text))
	if n, err := io.ReadFull(e, got); err != nil || string(got) != text {
		e.t.Fatalf("got %d bytes, %.60q, and %v; want %d, %.60q", n, got[:n], err, len(text), text)
	}
}

// converse sends five bytes to the server, and six back.
func (e tcpEnd) converse(server tcpEnd) {
	e.t.Helper()
	e.send("query")
	server.expect("query")
	server.send("answer")
	e.expect("answer")
}

func (e tcpEnd) closeWrite() {
	e.t.Helper()
	must.Succeed(e.t, e.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

func (e tcpEnd) reset() {
	e.t.Helper()
	must.Succeed(e.t, errors.Join(e.socket.SetLinger(0), e.socket.Close()))
}

func (e tcpEnd) expectEnd(want error) {
	e.t.Helper()
	if n, err := e.Read(make([]byte, 1)); !errors.Is(err, want) {
		e.t.Fatalf("got %d bytes and %v, want %v", n, err, want)
	}
}

// wantTurnedAway checks that a connection which sends this is reset, at whichever step that shows.
func wantTurnedAway(t *testing.T, from rig.Host, address, text string) {
	t.Helper()
	conn, err := from.Dial(address, rig.Patience)
	if err == nil {
		end := newTCPEnd(t, conn)
		if _, err = io.WriteString(end, text); err == nil {
			_, err = end.Read(make([]byte, 1))
		}
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want a reset", err)
	}
}

// tcpOrigin is a server whose connections the test accepts one by one. It prints as its URL.
type tcpOrigin struct {
	*net.TCPListener
	t *testing.T
}

func newTCPOrigin(t *testing.T, host rig.Host) tcpOrigin {
	return tcpOrigin{host.Listen(rig.FreeAddress()).(*net.TCPListener), t}
}

func (o tcpOrigin) String() string { return "tcp://" + o.Addr().String() }

func (o tcpOrigin) accept() tcpEnd {
	o.t.Helper()
	must.Succeed(o.t, o.SetDeadline(time.Now().Add(rig.Patience)))
	conn, err := o.Accept()
	must.Succeed(o.t, err)
	return newTCPEnd(o.t, conn)
}

// reach opens a connection that must lead to this origin.
func (o tcpOrigin) reach(from rig.Host, address string) (client, server tcpEnd) {
	o.t.Helper()
	client, server = dialTCP(o.t, from, address), o.accept()
	client.converse(server)
	return client, server
}

type tcpStats struct {
	Connections, Open, Refused, Unrouted, Limited, Failed int
	Sent                                                  int `json:"bytes_sent"`
	Received                                              int `json:"bytes_received"`
}

func tcpStatsOf(appliance *rig.Appliance) tcpStats {
	return rig.Read[struct{ TCP tcpStats }](appliance, "stats").TCP
}
