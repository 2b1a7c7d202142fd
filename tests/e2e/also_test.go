package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// claiming takes a listener's `also`, and more of its settings.
const claiming = `
listeners:
  - {name: wide, address: ":80", also: "%s", routes: [{respond: {status: 200, body: hello}}], %s}
`

// block is a prefix beyond the cable's own, which the clients route to the server.
type block struct {
	edge
	prefix netip.Prefix
}

func eachBlock(t *testing.T, test func(*testing.T, block)) {
	eachFamily(t, func(t *testing.T, e edge) {
		b := block{e, netip.MustParsePrefix("2001:db8:99::/64")}
		if e.family.server.Is4() {
			b.prefix = netip.MustParsePrefix("198.19.99.0/24")
		}
		runIP(t, e.client, "route", "add", b.prefix.String(), "via", e.family.server.String())
		runIP(t, e.server, "route", "add", "local", b.prefix.String(), "dev", "lo")
		test(t, b)
	})
}

func runIP(t *testing.T, on rig.Host, arguments ...string) {
	t.Helper()
	if result := on.Run(append([]string{rig.Program(t, "ip")}, arguments...)...); result.Status != 0 {
		t.Fatal(result)
	}
}

// claim spells these ports on the whole block.
func (b block) claim(ports string) string {
	if b.prefix.Addr().Is4() {
		return b.prefix.String() + ":" + ports
	}
	return "[" + b.prefix.String() + "]:" + ports
}

func (b block) host(number byte) netip.Addr {
	raw := b.prefix.Addr().AsSlice()
	raw[len(raw)-1] = number
	address, _ := netip.AddrFromSlice(raw)
	return address
}

func (b block) at(number byte, port uint16) string {
	return netip.AddrPortFrom(b.host(number), port).String()
}

// serveOther is another program's server.
func (b block) serveOther(address string) {
	other := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "other") }
	go http.Serve(b.server.Listen(address), http.HandlerFunc(other)) //nolint:errcheck // It ends with its listener.
}

func wantNobodyAt(t *testing.T, from rig.Host, address string) {
	t.Helper()
	if err := from.Knock(address, rig.Patience); err == nil || rig.IsTimeout(err) {
		t.Fatalf("connecting to %s gave %v, want a refusal", address, err)
	}
}

// alsoWarnings returns those about `also`, one on each line.
func alsoWarnings(appliance *rig.Appliance) (text string) {
	for _, warning := range appliance.Status().Warnings {
		if strings.HasPrefix(warning.Code, "also_") {
			text += warning.Code + " " + warning.Message + "\n"
		}
	}
	return text
}

func wantNoAlsoWarnings(t *testing.T, appliance *rig.Appliance) {
	t.Helper()
	if warnings := alsoWarnings(appliance); warnings != "" {
		t.Errorf("want no warning, got %s", warnings)
	}
}

func TestAlsoGivesEachConnectionToTheMostSpecificListener(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		appliance := b.server.Cutwater(claiming+`
  - {name: narrow, address: ":81", also: "%s", routes: [{respond: {status: 200, body: narrow}}]}
  - {name: single, address: ":82", also: "%s-9999", routes: [{respond: {status: 200, body: single}}]}
  - {name: bound, address: ":8700", routes: [{respond: {status: 200, body: bound}}]}
`, b.claim("8000-8999"), "except_ports: 8500", b.claim("8100-8199"), b.at(7, 8150))
		for address, body := range map[string]string{
			b.at(1, 8000): "hello", b.at(254, 8999): "hello", b.at(1, 8150): "narrow", b.at(7, 8149): "narrow",
			b.at(7, 8150): "single", b.at(7, 8500): "single", b.at(7, 8700): "bound", b.port(80): "hello",
		} {
			wantBody(t, b.client, address, body)
		}
		for _, address := range []string{b.at(1, 7999), b.at(1, 9000), b.at(1, 8500), b.port(8000)} {
			wantNobodyAt(t, b.client, address)
		}
		wantNoAlsoWarnings(t, appliance)
		wantText(t, appliance.Do("status").Stdout, b.claim("8000-8999"))
		wantText(t, appliance.Do("why", b.family.client.String(), "--to", b.host(1).String(), "--port", "8150").Stdout, `listener "narrow"`)
	})
}

func TestAlsoKeepsTheOriginalDestination(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		backend, log := b.server.Listen("127.0.0.1:3000"), filepath.Join(rig.TempDir(t), "log")
		b.server.Cutwater(`
access_log: {path: %s, format: json}
upstreams: {told: {servers: "tcp://127.0.0.1:3000", proxy_protocol: v1}}
listeners:
  - {address: "%s", also: "%s", routes: [{redirect: {to: "/{port}"}}]}
  - {address: "%s", also: "%s", protocol: tcp, routes: [{proxy: told}]}
`, log, b.port(80), b.claim("8000-8999"), b.port(81), b.claim("9000"))

		reply, err := b.client.Get(b.at(7, 8123), "/")
		must.Succeed(t, err)
		wantText(t, reply.Header.Get("Location"), "/8123")
		must.Eventually(t, "the destination to be logged", func() bool {
			text, _ := os.ReadFile(log)
			return strings.Contains(string(text), `"destination":"`+b.at(7, 8123)+`"`)
		})

		client := b.client.Connect(b.at(9, 9000), nil)
		relayed, err := backend.Accept()
		must.Succeed(t, err)
		defer relayed.Close()
		header, _ := bufio.NewReader(relayed).ReadString('\n')
		wantText(t, header, fmt.Sprintf(" %s %d 9000\r\n", b.host(9), netip.MustParseAddrPort(client.LocalAddr().String()).Port()))
	})
}

func TestAlsoChangesOnReloadAndLosesNothing(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		const moving = "engine: {workers: %d}\nlisteners: [{address: \":%d\", also: \"%s\", routes: [{respond: {status: 200, body: hello}}]}]"
		appliance := b.server.Cutwater(moving, 2, 80, b.claim("8000-8001"))
		stop := load(t, b.client, b.at(7, 8000))
		for _, workers := range []int{3, 1, 2} {
			appliance.Configure(moving, workers, 80, b.claim("8000-800"+strconv.Itoa(workers)))
			appliance.Do("reload")
			wantBody(t, b.client, b.at(7, 8000+uint16(workers)), "hello")
			wantNobodyAt(t, b.client, b.at(7, 8001+uint16(workers)))
		}
		stop()

		appliance.Configure(moving+"\ninterfaces: absent0", 2, 81, b.claim("9000"))
		wantFailure(t, appliance.Try("reload"), 1, "absent0")
		wantBody(t, b.client, b.at(7, 8000), "hello")
		wantNobodyAt(t, b.client, b.at(7, 9000))

		appliance.Configure(moving, 2, 81, b.claim("8000"))
		appliance.Do("reload")
		must.Succeed(t, syscall.Kill(appliance.Status().Engine.PID, syscall.SIGKILL))
		wantBody(t, b.client, b.at(7, 8000), "hello")

		appliance.Configure(`listeners: [{address: ":81"}]`)
		appliance.Do("reload")
		wantNobodyAt(t, b.client, b.at(7, 8000))
	})
}

func TestAlsoSparesOtherProgramsListeners(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		b.serveOther(":8022")
		b.serveOther(b.port(8023)) // on an address outside the block
		appliance := b.server.Cutwater(claiming, b.claim("8000-8999"), "")
		wantBody(t, b.client, b.at(7, 8022), "other")
		wantBody(t, b.client, b.at(7, 8023), "hello")
		wantText(t, alsoWarnings(appliance), "also_left_out", "port 8022 is left out")

		appliance.Configure(claiming, b.claim("8000-9000"), "")
		wantFailure(t, appliance.Try("reload"), 1, ":3: ", "add 8022 to except_ports")
		wantBody(t, b.client, b.at(7, 8022), "other")
		wantNobodyAt(t, b.client, b.at(7, 9000))

		appliance.Configure(claiming, b.claim("8000-9000"), "except_ports: 8022")
		appliance.Do("reload")
		wantBody(t, b.client, b.at(7, 8022), "other")
		wantBody(t, b.client, b.at(7, 9000), "hello")
		wantNoAlsoWarnings(t, appliance)

		b.serveOther(":8024")
		wantBody(t, b.client, b.at(7, 8024), "hello")
		wantText(t, alsoWarnings(appliance), "also_shadows", ":8024")

		appliance.Daemon.Stop(syscall.SIGKILL)
		must.Eventually(t, "the port to return to its program", func() bool { return check("other")(b.client.Get(b.at(7, 8024), "/")) == nil })
	})
}

func TestAlsoNamesAMissingRoute(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		runIP(t, b.server, "route", "del", "local", b.prefix.String(), "dev", "lo")
		appliance := b.server.Cutwater(claiming, b.claim("443"), "")
		_, fix, found := strings.Cut(alsoWarnings(appliance), "`ip ")
		if !found {
			t.Fatalf("no fix is named in %q", alsoWarnings(appliance))
		}
		runIP(t, b.server, strings.Fields(strings.TrimSuffix(fix, "`\n"))...)
		wantNoAlsoWarnings(t, appliance)
		wantBody(t, b.client, b.at(7, 443), "hello")
	})
}

func TestAlsoEndsWithDetachAllUntilAReload(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(claiming, ":8000", "")
	appliance.Do("detach", "--all")
	wantNobodyAt(t, e.client, e.port(8000))
	wantText(t, appliance.Try("status").Stdout, "not ready", "detach --all")
	appliance.Do("reload")
	wantBody(t, e.client, e.port(8000), "hello")
}

func TestAlsoNamesTheMissingPrivileges(t *testing.T) {
	t.Parallel()
	appliance := newEdge(t, ipv4).server.AsOrdinaryUser().Install()
	appliance.Configure(`listeners: [{address: ":8080", also: ":9000"}]`)
	wantFailure(t, appliance.Try("run", "-c", appliance.ConfigFile), 1, ":1: also", "CAP_BPF")
}

func TestAlsoIsCoveredByCookiesLimitsAndAutomaticBans(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		b.serveOther(":8022")
		appliance := b.server.Cutwater(claiming+`
interfaces: [{name: lab0, mode: native}]
firewall: {syn_cookies: always, limits: [{connections: 2, ban: 10m, ban_after: 1}]}
`, b.claim("8000-8999"), "")
		// It stays open, one short of the limit: a ban would reset it.
		wantBodyOn(t, b.client.Connect(b.at(7, 8000), nil), "hello")
		tooOld := strings.Contains(fmt.Sprint(appliance.Status().Warnings), "Linux 6.9")
		if answered := appliance.Stats().Packets.Answered; (answered == 0) != tooOld {
			t.Errorf("%d SYNs were answered", answered)
		}
		must.Eventually(t, "a ban", func() bool {
			_ = b.client.Knock(b.at(8, 8001), moment)
			return len(appliance.Bans()) > 0
		})
		wantDropped(t, appliance, b.client, b.at(9, 8999))

		wantOnlyOursBanned := func() {
			wantWhy(t, appliance, b.family.client, "drop", "ban", "--to", b.host(9).String(), "--port", "8999")
			if why := appliance.Why(b.family.client.String(), "--to", b.host(9).String(), "--port", "8022"); why.Reason == "ban" {
				t.Errorf("the ban covers another program's port: %+v", why)
			}
			wantBody(t, b.client, b.at(9, 8022), "other")
		}
		wantOnlyOursBanned()
		appliance.Daemon.Stop(syscall.SIGTERM)
		appliance.Do("attach", "lab0")
		wantOnlyOursBanned()
	})
}

func TestAlsoOverClientPortsPassesReplies(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(claiming+"interfaces: lab0\nfirewall: {block: %s}", ":1024-65535", "", e.family.client)
	remote := netip.AddrPortFrom(e.family.client, 53).String()
	go http.Serve(e.client.Listen(remote), http.HandlerFunc(hello)) //nolint:errcheck // It ends with its listener.
	wantBody(t, e.server, remote, "hello")
	wantDroppedAs(t, "list", appliance, e.client, e.port(45000))
}

func TestAlsoKeepsALeftOutPortFromDefaultLimits(t *testing.T) {
	eachBlock(t, func(t *testing.T, b block) {
		b.serveOther(":8022")
		b.server.Cutwater(claiming+"interfaces: lab0\nfirewall: {limits: [{new_connections: 1/m}]}", b.claim("8000-8999"), "")
		for range 5 {
			wantBodyOn(t, b.client.Connect(b.at(7, 8022), nil), "other")
		}
		must.Eventually(t, "the limit to act on a steered port", func() bool {
			return b.client.Knock(b.at(7, 8000), moment) != nil
		})
	})
}

// bpfHeldBy counts a process's descriptors and mappings of BPF objects.
func bpfHeldBy(t *testing.T, pid int) int {
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	must.Succeed(t, err)
	held := strings.Count(string(mappings), "anon_inode:bpf")
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, "anon_inode:bpf") {
			held++
		}
	}
	return held
}

func TestAlsoReloadsLeaveNoBPFObjectBehind(t *testing.T) {
	t.Parallel()
	const steering = claiming + "engine: {workers: %d}\n"
	appliance := newEdge(t, ipv4).server.Cutwater(steering, ":8000", "", 2)
	for i := range 6 {
		appliance.Configure(steering, ":800"+strconv.Itoa(i), "", 1+i%3)
		appliance.Do("reload")
	}
	engine := appliance.Status().Engine.PID
	if held := bpfHeldBy(t, appliance.Daemon.PID); held != 1 {
		t.Errorf("the supervisor holds %d, want only its link", held)
	}
	must.Eventually(t, "the engine to hold only its mapping of the loads", func() bool { return bpfHeldBy(t, engine) == 1 })
}
