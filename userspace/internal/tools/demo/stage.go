package demo

import (
	"context"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/cutwater/cutwater/internal/netlab"
)

// place is a network namespace: it runs work inside itself.
type place func(work func() error) error

// stage is where the story plays.
type stage struct {
	server, clients place
	address         netip.AddrPort // the appliance's listener
	visitor, greedy netip.Addr
	nic             string // empty when there is no XDP
	pinDir          string
	closers         []func() error
}

// privateStage joins two new namespaces by a veth pair. It needs root.
func privateStage() (_ *stage, err error) {
	s := &stage{
		address: netip.MustParseAddrPort("198.18.0.1:443"),
		visitor: netip.MustParseAddr("198.18.0.2"),
		greedy:  netip.MustParseAddr("198.18.0.66"),
		nic:     "edge0",
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	var server, clients *netlab.Host
	for _, host := range []**netlab.Host{&server, &clients} {
		if *host, err = netlab.NewHost(); err != nil {
			return nil, err
		}
		s.closers = append(s.closers, (*host).Close)
	}
	bpffs, err := netlab.NewBPFFS()
	if err != nil {
		return nil, err
	}
	s.closers = append(s.closers, bpffs.Close)
	s.server, s.clients, s.pinDir = server.Do, clients.Do, filepath.Join(bpffs.Path(), "cutwater")
	onLink := func(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, 24) }
	return s, netlab.Connect(
		netlab.End{Host: server, NIC: s.nic, Addresses: []netip.Prefix{onLink(s.address.Addr())}},
		netlab.End{Host: clients, NIC: s.nic, Addresses: []netip.Prefix{onLink(s.visitor), onLink(s.greedy)}},
	)
}

// loopbackStage needs no privilege. Nothing is ever pinned in its pinDir.
func loopbackStage(pinDir string) (*stage, error) {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer probe.Close()
	here := func(work func() error) error { return work() }
	return &stage{
		server:  here,
		clients: here,
		address: probe.Addr().(*net.TCPAddr).AddrPort(),
		visitor: netip.MustParseAddr("127.0.0.2"),
		greedy:  netip.MustParseAddr("127.0.0.66"),
		pinDir:  pinDir,
	}, nil
}

func (s *stage) filtersPackets() bool { return s.nic != "" }

// dial connects to the appliance from one of the clients' addresses.
func (s *stage) dial(ctx context.Context, from netip.Addr) (conn net.Conn, err error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	err = s.clients(func() error {
		conn, err = dialer.DialContext(ctx, "tcp4", s.address.String())
		return err
	})
	return conn, err
}

func (s *stage) close() {
	for _, release := range s.closers {
		_ = release() // all of it ends with the process anyway
	}
}
