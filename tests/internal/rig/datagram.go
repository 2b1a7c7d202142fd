package rig

import (
	"net"
	"net/netip"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

// Datagrams is a UDP socket that ends with the test.
type Datagrams struct {
	*net.UDPConn
	t T
}

// ListenUDP opens an unconnected socket.
func (h Host) ListenUDP(address string) Datagrams {
	h.t.Helper()
	return h.openUDP(func() (*net.UDPConn, error) {
		return net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	})
}

// DialUDP opens a connected socket.
func (h Host) DialUDP(address string) Datagrams {
	h.t.Helper()
	return h.openUDP(func() (*net.UDPConn, error) {
		return net.DialUDP("udp", &net.UDPAddr{IP: h.source.AsSlice()}, net.UDPAddrFromAddrPort(netip.MustParseAddrPort(address)))
	})
}

func (h Host) openUDP(open func() (*net.UDPConn, error)) Datagrams {
	h.t.Helper()
	socket := Datagrams{t: h.t}
	must.Succeed(h.t, h.do(func() (err error) {
		socket.UDPConn, err = open()
		return err
	}))
	h.t.Cleanup(func() { socket.Close() })
	return socket
}

// Send sends one datagram on a connected socket.
func (d Datagrams) Send(text string) {
	d.t.Helper()
	_, err := d.Write([]byte(text))
	must.Succeed(d.t, err)
}

// Expect ends the test unless the next datagram is this text, and returns its sender.
func (d Datagrams) Expect(text string) net.Addr {
	d.t.Helper()
	must.Succeed(d.t, d.SetReadDeadline(time.Now().Add(Patience)))
	buffer := make([]byte, 1500)
	length, sender, err := d.ReadFrom(buffer)
	if got := string(buffer[:length]); err != nil || got != text {
		d.t.Fatalf("received %q, %v, want %q", got, err, text)
	}
	return sender
}
