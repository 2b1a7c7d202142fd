//go:build vm && !nordma

package rdma

import (
	"context"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/rdma/internal/rsocket"
	"github.com/cutwater/cutwater/rdma/verbs"
)

var anyPort = netip.MustParseAddrPort(deviceHost + ":0")

// A rawPeer is an end without a session, which posts whatever a test says.
type rawPeer struct {
	*deviceLink
	theirs rsocket.Hello
}

func rawConnect(t *testing.T, listener net.Listener, edit func(*rsocket.Hello)) (*rawPeer, error) {
	l := must.Get(newDeviceLink(must.Get(verbs.Resolve(t.Context(), listener.Addr().(*net.TCPAddr).AddrPort()))))
	t.Cleanup(func() { check(t, l.close()) })
	hello := l.memory.Hello()
	edit(&hello)
	if err := l.endpoint.Connect(t.Context(), hello.Bytes()); err != nil {
		return nil, err
	}
	return &rawPeer{l, must.Get(rsocket.ParseHello(l.endpoint.PrivateData()))}, nil
}

func rawDial(t *testing.T, listener net.Listener) (*rawPeer, *Conn) {
	peer := must.Get(rawConnect(t, listener, func(*rsocket.Hello) {}))
	conn := owned(t, must.Get(listener.Accept()))
	check(t, conn.SetDeadline(time.Now().Add(2*patience)))
	return peer, conn
}

func (p *rawPeer) write(immediate uint32, to rsocket.Region, data []byte) {
	copy(p.memory.Outbound, data)
	p.post([]rsocket.Write{{Length: len(data), Address: to.Address, Key: to.Key, Immediate: immediate}})
}

func TestImpossibleMessageClosesOnlyItsConnection(t *testing.T) {
	const credit = 4 << 29
	listener := listening(t)
	bystander, bystandersPeer := connect(t, listener)
	secondTarget := func(p *rawPeer) rsocket.Region {
		return rsocket.Region{Address: p.theirs.Targets.Address + 16, Key: p.theirs.Targets.Key}
	}
	for name, test := range map[string]struct {
		act  func(*rawPeer)
		want error
	}{
		"length beyond what was written": {func(p *rawPeer) { p.write(5000, p.theirs.Buffer, []byte{1}) }, rsocket.ErrProtocol},
		"length beyond the buffer":       {func(p *rawPeer) { p.write(70000, p.theirs.Buffer, noise(70000)) }, rsocket.ErrProtocol},
		"credit":                         {func(p *rawPeer) { p.write(credit|60000, rsocket.Region{}, nil) }, rsocket.ErrProtocol},
		"operation":                      {func(p *rawPeer) { p.write(3<<29, rsocket.Region{}, nil) }, rsocket.ErrProtocol},
		"send":                           {func(p *rawPeer) { _ = p.pair.PostSend(verbs.Send{Op: verbs.OpSendImmediate}) }, rsocket.ErrProtocol},
		"address that wraps": {func(p *rawPeer) {
			entry := binary.LittleEndian.AppendUint64(nil, math.MaxUint64)
			p.write(credit|128, secondTarget(p), append(entry, 0, 0, 0, 0, 9, 0, 0, 0))
		}, rsocket.ErrProtocol},
		"write beyond the ring": {func(p *rawPeer) {
			p.write(1, rsocket.Region{Address: p.theirs.Buffer.Address + rsocket.MemorySize, Key: p.theirs.Buffer.Key}, []byte{1})
			p.wantRefusal(t)
		}, syscall.ECONNRESET},
		"write into another connection's ring": {func(p *rawPeer) {
			p.write(1, bystandersPeer.link.(*deviceLink).memory.Hello().Buffer, []byte{1})
			p.wantRefusal(t)
		}, syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			peer, conn := rawDial(t, listener)
			test.act(peer)
			_, err := conn.Read(make([]byte, 1))
			wantError(t, err, test.want)
			await(t, conn.released)
			settle(t, bystander, bystandersPeer)
		})
	}
}

// wantRefusal checks that the device refused the peer's write.
func (p *rawPeer) wantRefusal(t *testing.T) {
	timer := time.AfterFunc(patience, func() { p.end(nil) })
	defer timer.Stop()
	var err error
	for err == nil {
		_, err = p.wait(p.alive)
	}
	if err != verbs.StatusRemoteAccess { //nolint:errorlint // The status itself is the cause.
		t.Errorf("the write ended with %v", err)
	}
}

func TestPeersFalseAddressFailsTheWrite(t *testing.T) {
	listener := listening(t)
	must.Get(rawConnect(t, listener, func(h *rsocket.Hello) { h.Buffer.Address += 1 << 30 }))
	conn := owned(t, must.Get(listener.Accept()))
	must.Get(conn.Write([]byte{1}))
	wantError(t, conn.Flush(), verbs.StatusRemoteAccess)
}

func TestImpossibleGreetingIsRefusedAndTheListenerGoesOn(t *testing.T) {
	listener := listening(t)
	_, err := rawConnect(t, listener, func(h *rsocket.Hello) { h.Credits = 0 })
	wantError(t, err, syscall.ECONNREFUSED)
	a, b := connect(t, listener)
	settle(t, a, b)
}

// A fickle context lets Connect send its request, and ends before the answer is read.
type fickle struct {
	context.Context
	asked bool
}

func (f *fickle) Err() error {
	if f.asked {
		return context.Canceled
	}
	f.asked = true
	return nil
}

func TestOneAddressesStalledHandshakesDelayNoOther(t *testing.T) {
	if !onSpareDevice(t, "3") {
		return
	}
	handshakeTimeout = time.Hour
	listener := listeningOn(t, "")
	port := listener.Addr().(*net.TCPAddr).AddrPort().Port()
	for range maxPending + 1 {
		l := must.Get(newDeviceLink(must.Get(verbs.Resolve(t.Context(), netip.AddrPortFrom(anyPort.Addr(), port)))))
		defer l.close()
		wantError(t, l.endpoint.Connect(&fickle{Context: t.Context()}, l.memory.Hello().Bytes()), context.Canceled)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, err := Dial(ctx, netip.AddrPortFrom(netip.MustParseAddr("198.18.3.1"), port).String())
	check(t, err)
	settle(t, owned(t, conn), owned(t, must.Get(listener.Accept())))
}

func TestDialRefusesAServerOfAnotherProtocol(t *testing.T) {
	server := must.Get(verbs.Listen(anyPort, 1))
	defer server.Close()
	outcome := make(chan error)
	go func() {
		_, err := Dial(t.Context(), server.Addr().String())
		outcome <- err
	}()
	l := must.Get(newDeviceLink(must.Get(server.Next(t.Context()))))
	defer l.close()
	_ = l.endpoint.Accept(t.Context(), []byte("something else")) // the dialer may hang up first
	wantError(t, await(t, outcome), rsocket.ErrProtocol)
}
