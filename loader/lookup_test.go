package loader

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

// lookupRig is a host that takes two whole prefixes as its own.
type lookupRig struct {
	Lookup
	host *netlab.Host
}

func newLookupRig(t *testing.T) *lookupRig {
	r := &lookupRig{host: testhost.NewHost(t)}
	for _, text := range []string{"198.19.0.0/24", "2001:db8:9::/64"} {
		_, prefix, _ := net.ParseCIDR(text)
		route := netlink.Route{Dst: prefix, LinkIndex: 1, Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST}
		must.Succeed(t, r.host.Do(func() error { return netlink.RouteAdd(&route) }))
	}
	t.Cleanup(func() { must.Succeed(t, r.Close()) })
	return r
}

func (r *lookupRig) listen(t *testing.T) *net.TCPListener {
	var settings net.ListenConfig
	settings.SetMultipathTCP(false)
	var listener net.Listener
	must.Succeed(t, r.host.Do(func() (err error) {
		listener, err = settings.Listen(context.Background(), "tcp", ":0")
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	return listener.(*net.TCPListener)
}

func (r *lookupRig) stage(claims ...Claim) error {
	return r.host.Do(func() error { return r.Stage(claims) })
}

// expect checks who accepts a connection to the address. If want is nil, nobody may.
func (r *lookupRig) expect(t tester, address string, want syscall.Conn) {
	t.Helper()
	sent, err := r.host.DialWith(context.Background(), net.Dialer{Timeout: must.Patience}, "tcp", address)
	if want == nil {
		if !errors.Is(err, unix.ECONNREFUSED) {
			t.Fatalf("%s gave %v, want a refusal", address, err)
		}
		return
	}
	must.Succeed(t, err)
	defer sent.Close()
	listener := want.(*net.TCPListener)
	must.Succeed(t, listener.SetDeadline(time.Now().Add(must.Patience)))
	received, err := listener.Accept()
	must.Succeed(t, err)
	defer received.Close()
	if got := received.LocalAddr().String(); got != address {
		t.Fatalf("a connection to %s arrived at %s", address, got)
	}
}

func destination(prefix string, first, last uint16) Destination {
	return Destination{netip.MustParsePrefix(prefix), PortRange{first, last}}
}

func TestLookupGivesAConnectionToTheLongestPrefixWithItsPort(t *testing.T) {
	r := newLookupRig(t)
	sockets := []syscall.Conn{r.listen(t), r.listen(t), r.listen(t)}
	prefixes := []string{"0.0.0.0/0", "198.19.0.0/24", "198.19.0.0/25", "198.19.0.7/32", "::/0", "2001:db8:9::/64", "2001:db8:9::7/128"}
	claims := rapid.Custom(func(t *rapid.T) Claim {
		first := rapid.Uint16Range(254, 258).Draw(t, "first") // across two pages
		place := destination(rapid.SampledFrom(prefixes).Draw(t, "prefix"), first, rapid.Uint16Range(first, 258).Draw(t, "last"))
		return Claim{place, sockets[rapid.IntRange(0, 2).Draw(t, "socket")]}
	})
	rapid.Check(t, func(t *rapid.T) {
		drawn := rapid.SliceOfN(claims, 0, 6).Draw(t, "claims")
		must.Succeed(t, r.stage(drawn...))
		must.Succeed(t, r.Commit())
		for _, host := range []string{"198.19.0.7", "198.19.0.8", "198.19.0.200", "2001:db8:9::7", "2001:db8:9::8"} {
			to := netip.AddrPortFrom(netip.MustParseAddr(host), rapid.Uint16Range(253, 259).Draw(t, "port"))
			var best Claim
			for _, c := range drawn {
				if c.Prefix.Contains(to.Addr()) && c.Ports.First <= to.Port() && to.Port() <= c.Ports.Last && c.Prefix.Bits() > best.Prefix.Bits() {
					best = c
				}
			}
			r.expect(t, to.String(), best.Socket)
		}
	})
}

func TestLookupChangesOnlyOnCommit(t *testing.T) {
	const address = "198.19.0.7:65535"
	r := newLookupRig(t)
	first, second, place := r.listen(t), r.listen(t), destination("198.19.0.0/24", 65000, 65535)
	must.Succeed(t, r.stage(Claim{place, first}))
	r.expect(t, address, nil)
	must.Succeed(t, r.Commit())
	r.expect(t, address, first)

	must.Succeed(t, r.stage(Claim{place, second}))
	r.expect(t, address, first)
	r.Discard()
	must.Succeed(t, second.Close())
	if err := r.stage(Claim{place, second}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("staging a closed socket gave %v", err)
	}
	r.expect(t, address, first)

	must.Succeed(t, r.Close())
	r.expect(t, address, nil)
}

func TestAnEarlierLookupKeepsItsConnectionsAndIsNoticed(t *testing.T) {
	earlier := newLookupRig(t)
	later := &lookupRig{host: earlier.host}
	defer later.Close()
	winner := earlier.listen(t)
	for ahead, r := range []*lookupRig{earlier, later} {
		must.Succeed(t, r.stage(Claim{destination("198.19.0.0/24", 80, 80), []syscall.Conn{winner, later.listen(t)}[ahead]}))
		must.Succeed(t, r.Commit())
		must.Succeed(t, r.host.Do(func() error {
			rivals, err := r.Rivals()
			if rivals != ahead {
				t.Errorf("got %d rivals, want %d", rivals, ahead)
			}
			return err
		}))
	}
	later.expect(t, "198.19.0.7:80", winner)
}

func TestAServiceBanCoversSteeredDestinations(t *testing.T) {
	r := newPipeline(t)
	must.Succeed(t, r.apply(Policy{Steered: []Destination{destination("198.19.0.0/24", 8000, 8999), destination("::/0", 81, 81)}}))
	for to, want := range map[string]string{
		"198.19.0.7:8000": "ban", "198.19.0.255:8999": "ban", "[2001:db8::7]:81": "ban",
		"198.19.0.7:7999": "default", "198.19.0.7:9000": "default", "198.19.1.7:8000": "default",
		"198.19.0.7:81": "default", "[2001:db8::7]:8000": "default", "198.19.0.7:65535": "default",
	} {
		target, source := netip.MustParseAddrPort(to), abuser6
		if target.Addr().Is4() {
			source = abuser4
		}
		r.expect(t, to, packet{from: source, to: target.Addr(), payload: syn(target.Port())}.frame(), want)
	}
}

func TestDestinationsThatDoNotFitAreRefused(t *testing.T) {
	var staggered []Destination
	for i := range uint16(1024) {
		staggered = append(staggered, Destination{netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 19, byte(i >> 8), byte(i)}), 32), PortRange{1 + i, 2000}})
	}
	r := newRig(t)
	for want, steered := range map[string][]Destination{"merge some": staggered, "is no destination": {destination("::/0", 9, 8)}} {
		if err := r.apply(Policy{Steered: steered}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The kernel takes long to refuse a sockmap's types, and the library then tries again without.
func TestLookupsSockmapHasNoTypes(t *testing.T) {
	spec, err := loadLookup()
	must.Succeed(t, err)
	if listeners := spec.Maps[lookupMapListeners]; listeners.Key != nil || listeners.Value != nil {
		t.Errorf("the map has the types %v and %v", listeners.Key, listeners.Value)
	}
}
