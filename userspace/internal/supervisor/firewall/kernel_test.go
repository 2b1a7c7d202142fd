package firewall

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const filtered = "interfaces: [" + testhost.NIC + "]\n" + listener

// A lab is a server, whose firewall a test opens, and its client.
type lab struct {
	*testing.T
	testhost.Network
	options Options
}

func inLab(t *testing.T, test func(lab)) {
	testhost.RequireRoot(t)
	l := lab{t, testhost.NewNetwork(t), Options{StateDir: t.TempDir(), PinDir: testhost.PinDir(t)}}
	must.Succeed(t, l.Server.Do(func() error { test(l); return nil }))
}

func (l lab) start(text string) *Firewall {
	l.Helper()
	f := open(l.T, l.options)
	must.Succeed(l.T, f.Apply(parse(l.T, text)))
	return f
}

func (l lab) stats(f *Firewall) report.Stats {
	l.Helper()
	stats, err := f.Stats()
	must.Succeed(l.T, err)
	return stats
}

func (l lab) hasProgram() bool {
	l.Helper()
	nic, err := l.Server.Netlink.LinkByName(testhost.NIC)
	must.Succeed(l.T, err)
	return nic.Attrs().Xdp != nil && nic.Attrs().Xdp.Attached
}

// dropped connects to a port of the server where nothing listens, and reports
// whether XDP counted a drop before the kernel could refuse.
func (l lab) dropped(f *Firewall, source netip.Addr, port uint16) bool {
	l.Helper()
	server := testhost.Server4
	if source.Is6() {
		server = testhost.Server6
	}
	before := l.stats(f).Drops["ban"]
	answer := make(chan error, 1)
	ctx, cancel := context.WithCancel(l.Context())
	var dial sync.WaitGroup
	defer dial.Wait()
	defer cancel()
	dial.Go(func() {
		dialer := net.Dialer{LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(source, 0))}
		_, err := l.Client.DialWith(ctx, dialer, "tcp", netip.AddrPortFrom(server, port).String())
		answer <- err
	})
	must.Eventually(l.T, "the connection is refused or dropped", func() bool {
		return len(answer) > 0 || l.stats(f).Drops["ban"] > before
	})
	if len(answer) == 0 {
		return true
	}
	if err := <-answer; !errors.Is(err, syscall.ECONNREFUSED) {
		l.Fatalf("connecting from %s: %v", source, err)
	}
	return false
}

func TestWhyAgreesWithTheXDPProgram(t *testing.T) {
	inLab(t, func(l lab) {
		f := open(t, l.options)
		sources := []netip.Addr{testhost.Client4, testhost.Bystander4, testhost.Client6, testhost.Bystander6}
		automatic := func() {
			must.Succeed(t, f.AutoBan(testhost.Client4, time.Hour, report.OriginLimit, ""))
			must.Succeed(t, f.AutoBan(testhost.Client6.Next(), time.Hour, report.OriginLimit, ""))
		}
		wide := func() {
			ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.0/15")}, report.Ban{Prefix: prefixOf("2001:db8::/32")})
		}
		listenOn := func(address string) string {
			return fmt.Sprintf("interfaces: [%s]\nlisteners: [{address: '%s', routes: [{respond: {status: 200}}]}]", testhost.NIC, address)
		}
		for _, c := range []struct {
			config string
			ban    func()
			want   string // for each source, x if dropped: on the listener's port, then on SSH's
		}{
			{filtered, automatic, "x. .. x. .. "},
			{listenOn("198.18.0.1:8080"), automatic, "x. .. .. .. "},
			{listenOn("127.0.0.1:8080"), automatic, ".. .. .. .. "},
			{listenOn("[::]:8080"), automatic, ".. .. x. .. "},
			{filtered, func() { ban(t, f, report.Ban{Prefix: prefixOf("::ffff:198.18.0.2")}) }, "xx .. .. .. "},
			{filtered, func() { ban(t, f, report.Ban{Prefix: prefixOf("::/0")}) }, ".. .. xx xx "},
			{filtered + "trusted_proxies: [198.18.0.3, '2001:db8:0:2::/64']", wide, "xx .. .. xx "},
		} {
			must.Succeed(t, f.Apply(parse(t, c.config)))
			c.ban()
			var kernel, why string
			mark := map[bool]string{true: "x", false: "."}
			for _, source := range sources {
				for _, port := range []uint16{8080, 22} {
					to := map[bool]netip.Addr{true: testhost.Server4, false: testhost.Server6}[source.Is4()]
					before := l.stats(f).Packets.Dropped
					answer, err := f.Why(report.Flow{Source: source, To: to, Port: port})
					if err != nil || l.stats(f).Packets.Dropped != before {
						t.Fatalf("why failed or counted a drop: %v", err)
					}
					why += mark[answer.Verdict == report.VerdictDrop]
					kernel += mark[l.dropped(f, source, port)]
				}
				kernel, why = kernel+" ", why+" "
			}
			if kernel != c.want || why != c.want {
				t.Errorf("%s\nthe kernel says %q and why %q, want %q", c.config, kernel, why, c.want)
			}
			_, err := f.Unban(report.UnbanRequest{All: true})
			must.Succeed(t, err)
		}
	})
}

func TestCommandsActOnThePinsWithNoDaemon(t *testing.T) {
	inLab(t, func(l lab) {
		must.Succeed(t, l.start(filtered).Close())
		f := open(t, l.options)
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.2")})
		must.Succeed(t, f.Close())

		// Reading with another journal must not lift the ban.
		stranger := open(t, Options{StateDir: t.TempDir(), PinDir: l.options.PinDir})
		if !l.dropped(stranger, testhost.Client4, 22) {
			t.Error("the ban is not enforced")
		}
		must.Succeed(t, stranger.Close())

		f = open(t, l.options)
		must.Succeed(t, f.DetachAll())
		if l.hasProgram() || loader.Pinned(l.options.PinDir) {
			t.Fatal("something is left")
		}
		must.Succeed(t, f.Close())

		f = open(t, l.options)
		attached, err := f.Attach(testhost.NIC)
		if err != nil || attached.Mode != "native" || !l.dropped(f, testhost.Client4, 22) {
			t.Errorf("attached again: %+v, %v", attached, err)
		}
		must.Succeed(t, f.Detach(testhost.NIC))
		if l.hasProgram() {
			t.Error("still attached")
		}
	})
}

func TestAttachWithLeavesOtherInterfaces(t *testing.T) {
	inLab(t, func(l lab) {
		must.Succeed(t, l.Server.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "lab1"}, PeerName: "lab2"}))
		must.Succeed(t, l.start(filtered).Close())
		f := open(t, l.options)
		attached, err := f.AttachWith(parse(t, "interfaces: [{name: lab1, mode: generic}, lab2]\ntrusted_proxies: 198.18.0.2"), "lab1")
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.2")})
		if err != nil || attached.Mode != "generic" || len(f.Interfaces()) != 2 || l.dropped(f, testhost.Client4, 22) {
			t.Errorf("got %v, %v", f.Interfaces(), err)
		}
		must.Succeed(t, f.Apply(parse(t, "interfaces: [lab1]")))
		if l.hasProgram() {
			t.Error("Apply left an interface that it does not name")
		}
		must.Succeed(t, f.Apply(parse(t, listener)))
		if loader.Pinned(l.options.PinDir) {
			t.Error("Apply with no interfaces left pins")
		}
	})
}

func TestStartMakesTheMapsEqualToTheJournalWithoutAGap(t *testing.T) {
	for _, otherLayout := range []bool{false, true} {
		inLab(t, func(l lab) {
			f := l.start(filtered)
			ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.2")}, report.Ban{Prefix: prefixOf("198.18.0.3")})
			must.Succeed(t, f.Close())
			f = open(t, Options{StateDir: l.options.StateDir})
			_, err := f.Unban(report.UnbanRequest{Prefix: prefixOf("198.18.0.3")})
			must.Succeed(t, errors.Join(err, f.Close()))
			if otherLayout {
				must.Succeed(t, os.Remove(filepath.Join(l.options.PinDir, "current", "layout")))
			}

			arrived := l.sendDuring(func() { f = l.start(filtered) })
			if arrived || !l.dropped(f, testhost.Client4, 22) || l.dropped(f, testhost.Bystander4, 22) {
				t.Errorf("other layout %v: a banned packet arrived (%v), or the maps differ from the journal", otherLayout, arrived)
			}
		})
	}
}

// sendDuring sends datagrams from Client4 while work runs, and reports whether any arrived.
func (l lab) sendDuring(work func()) bool {
	address := netip.AddrPortFrom(testhost.Server4, 9).String()
	sink, err := l.Server.ListenPacket("udp", address)
	must.Succeed(l.T, err)
	defer sink.Close()
	conn, err := l.Client.DialContext(l.Context(), "udp", address)
	must.Succeed(l.T, err)
	var sender sync.WaitGroup
	sender.Go(func() {
		for range 200_000 {
			if _, err := conn.Write([]byte("x")); errors.Is(err, net.ErrClosed) {
				return
			}
			time.Sleep(20 * time.Microsecond)
		}
	})
	work()
	conn.Close()
	sender.Wait()
	must.Succeed(l.T, sink.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, _, err = sink.ReadFrom(make([]byte, 1))
	return err == nil
}

func TestFailedApplyChangesNothing(t *testing.T) {
	inLab(t, func(l lab) {
		bad := parse(t, "trusted_proxies: 198.18.0.2\ninterfaces:\n  - {name: lab0, mode: generic}\n  - missing0\n")
		f := open(t, l.options)
		wantError(t, f.Apply(bad), "edge.yaml:4")
		if l.hasProgram() || loader.Pinned(l.options.PinDir) {
			t.Fatal("a failed start left something behind")
		}

		must.Succeed(t, f.Apply(parse(t, filtered)))
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.2")})
		wantError(t, f.Apply(bad), "missing0")
		if f.Interfaces()[0].Mode != "native" || !l.dropped(f, testhost.Client4, 22) {
			t.Errorf("the kernel changed: %v", f.Interfaces())
		}
		must.Succeed(t, f.Close())
		if why, _ := open(t, l.options).Why(report.Flow{Source: testhost.Client4}); why.Verdict != report.VerdictDrop {
			t.Errorf("the bad configuration was stored: %+v", why)
		}
	})
}

func TestExpiredBansLeaveTheMaps(t *testing.T) {
	inLab(t, func(l lab) {
		f := l.start(filtered + "firewall: {max_bans: 2}")
		ban(t, f, report.Ban{Prefix: prefixOf("198.18.0.2")})
		must.Succeed(t, f.AutoBan(testhost.Bystander4, time.Hour, report.OriginLimit, ""))
		ban(t, f, report.Ban{Prefix: prefixOf("240.0.0.1"), Expires: new(time.Now().Add(time.Second))})
		must.Eventually(t, "one ban is left", func() bool {
			for _, m := range l.stats(f).Maps {
				if m.Name == "bans" {
					return m.Entries == 1
				}
			}
			return false
		})
		wantBans(t, f, "198.18.0.2/32 manual")
	})
}

func TestDetachAllWorksWhenNothingElseDoes(t *testing.T) {
	inLab(t, func(l lab) {
		f := l.start(filtered)
		if err := DetachAll(l.options.PinDir); !errors.Is(err, ErrLocked) {
			t.Fatalf("under a running daemon: %v", err)
		}
		must.Succeed(t, f.Close())
		must.Succeed(t, os.WriteFile(filepath.Join(l.options.StateDir, "bans.journal"), []byte("cutwater-bans 9\n"), 0o600))
		must.Succeed(t, os.Remove(filepath.Join(l.options.PinDir, "current", "layout")))
		_, err := Open(l.options)
		wantError(t, err, "version 9")

		must.Succeed(t, DetachAll(l.options.PinDir))
		if l.hasProgram() || loader.Pinned(l.options.PinDir) {
			t.Error("something is left")
		}
	})
}

func TestEphemeralFirewallRefusesPinnedInterfacesAndLeavesNothing(t *testing.T) {
	inLab(t, func(l lab) {
		must.Succeed(t, l.start(filtered).Close())
		f := open(t, Options{})
		wantError(t, f.Apply(parse(t, filtered)), testhost.NIC)
		if !l.hasProgram() {
			t.Fatal("the pinned program is gone")
		}
		must.Succeed(t, DetachAll(l.options.PinDir))

		must.Succeed(t, f.Apply(parse(t, filtered)))
		must.Succeed(t, f.AutoBan(testhost.Client4, time.Hour, report.OriginLimit, ""))
		if !l.dropped(f, testhost.Client4, 8080) {
			t.Error("the ban is not enforced")
		}
		must.Succeed(t, f.Close())
		if l.hasProgram() {
			t.Error("still attached")
		}
	})
}

func TestLockingOutNeedsForce(t *testing.T) {
	inLab(t, func(l lab) {
		for _, route := range []netlink.Route{
			{Gw: net.ParseIP("198.18.0.50"), Table: 7},
			{MultiPath: []*netlink.NexthopInfo{{Gw: net.ParseIP("198.18.0.51")}, {Gw: net.ParseIP("198.18.0.52")}}},
		} {
			_, route.Dst, _ = net.ParseCIDR("198.19.9.0/24")
			must.Succeed(t, l.Server.Netlink.RouteAdd(&route))
		}
		f := open(t, Options{})
		request := report.BanRequest{Protected: []netip.Addr{netip.MustParseAddr("::ffff:198.19.0.9")}}
		harmless := report.Ban{Prefix: prefixOf("198.18.0.2")}
		for prefix, message := range map[string]string{
			"::ffff:198.18.0.1": "198.18.0.1, an address of this host",
			"2001:db8::/64":     "2001:db8::1, an address of this host",
			"198.18.0.50":       "a gateway",
			"198.18.0.52/30":    "198.18.0.52, a gateway",
			"198.19.0.0/24":     "198.19.0.9, where your SSH session",
			"0.0.0.0/0":         "--force",
		} {
			request.Bans = report.EachBan(harmless, report.Ban{Prefix: prefixOf(prefix)})
			_, err := f.Ban(request)
			wantError(t, err, message)
		}
		wantBans(t, f)
		request.Bans = report.EachBan(harmless, report.Ban{Prefix: prefixOf("198.19.0.9"), Scope: report.ScopeService})
		_, err := f.Ban(request)
		must.Succeed(t, err)
	})
}
