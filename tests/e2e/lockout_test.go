package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// overSSH runs a command as sshd would for the edge's client, on port 2222.
func (e edge) overSSH(a *rig.Appliance, arguments ...string) rig.Result {
	session := fmt.Sprintf("SSH_CONNECTION=%s 50000 %s 2222", e.family.client, e.family.server)
	return e.server.Under("env", session).Run(a.CommandLine(arguments...)...)
}

func wantSuccess(t *testing.T, result rig.Result) {
	t.Helper()
	if result.Status != 0 {
		t.Fatal(result)
	}
}

func TestAReloadThatWouldCutTheCallersSSHIsRefused(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.Listen(":2222")
		appliance := e.server.Cutwater("{}") // so that attaching alone would cut
		client := e.family.client.String()
		rig.WriteFile(t, filepath.Dir(appliance.ConfigFile), "list.txt", client)
		cuts := map[string]string{
			"the rule oops":           "{rules: [{name: oops, protocol: tcp, ports: 2222, action: drop}]}",
			"the rule rest":           "{rules: [{protocol: tcp, ports: 22, action: pass}, {name: rest, action: drop}]}",
			"the list firewall.block": "{block: ['" + client + "']}",
			"the list bad":            "{feeds: [{name: bad, source: list.txt, carve_outs: false}]}",
		}
		for range 2 {
			for cause, firewall := range cuts {
				appliance.Configure("%sfirewall: %s", filtering, firewall)
				wantFailure(t, e.overSSH(appliance, "reload"), 1, cause, "SSH session from "+client, "--force")
				must.Succeed(t, e.client.Knock(e.port(2222), rig.Patience))
			}
			for _, firewall := range []string{
				"{allow: ['" + client + "'], rules: [{action: drop}]}",
				"{rules: [{action: drop, mode: observe}]}",
				"{block: ['" + e.family.bystander.String() + "']}",
			} {
				appliance.Configure("%sfirewall: %s", filtering, firewall)
				wantSuccess(t, e.overSSH(appliance, "reload"))
			}
		}

		appliance.Configure("%sfirewall: %s", filtering, cuts["the rule oops"])
		wantSuccess(t, e.overSSH(appliance, "reload", "--force"))
		wantDroppedAs(t, "rule", appliance, e.client, e.port(2222))
		wantSuccess(t, e.overSSH(appliance, "reload")) // That session is no more.

		appliance.Configure("%sfirewall: {mode: observe}", filtering)
		appliance.Do("reload")
		appliance.Do("ban", client)
		appliance.Configure(filtering)
		wantFailure(t, e.overSSH(appliance, "reload"), 1, "the ban on "+client)
		wantSuccess(t, e.overSSH(appliance, "reload", "--confirm-within", "1h"))
	})
}

func TestOnlyTheNICsThatAnSSHSessionCrossesCount(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	e.server.Script("ip link add other type veth peer name other-peer && ip link set other up")
	appliance := e.server.Cutwater("{}")
	const closed = "{interfaces: [%s], firewall: {rules: [{action: drop}]}}"
	appliance.Configure(closed, "other")
	wantSuccess(t, e.overSSH(appliance, "reload"))

	e.server.Script("ip link add br0 type bridge && ip link set lab0 master br0 && ip link set br0 up && ip address flush dev lab0 && ip address add %s/24 dev br0", ipv4.server)
	appliance.Configure(closed, "lab0")
	wantFailure(t, e.overSSH(appliance, "reload"), 1, "SSH session")
}

func TestABalancerOnTheSSHServersPortIsRefused(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	greet := func(address, greeting string) {
		listener := e.server.Listen(address)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = io.WriteString(conn, greeting)
				conn.Close()
			}
		}()
	}
	greet(":22", "")
	greet(":2022", "SSH-2.0-server\r\n")
	greet(":25", "220 mail\r\n")
	appliance := e.server.Cutwater(filtering)
	balance := func(address string) {
		appliance.Configure("%sbalancers: [{name: farm, address: '%s', protocol: tcp, servers: [%s]}]", filtering, address, ipv4.bystander)
	}
	for _, port := range []uint16{22, 2022} {
		balance(e.port(port))
		wantFailure(t, appliance.Try("reload"), 1, "balancer farm", "SSH server")
		must.Succeed(t, e.client.Knock(e.port(port), rig.Patience))
	}
	for _, address := range []string{e.port(25), "198.18.9.9:22"} {
		balance(address)
		appliance.Do("reload")
	}
	balance(e.port(22))
	appliance.Do("reload", "--force")
	appliance.Do("reload")
}

// A strict appliance bans whoever asks for more than two pages.
type strict struct {
	*rig.Appliance
	host    rig.Host
	address string
}

func newStrict(t *testing.T, firewall string) strict {
	t.Helper()
	host := rig.Loopback(t)
	s := strict{host.Install(), host, rig.FreeAddress()}
	s.write(firewall)
	s.Start()
	return s
}

func (s strict) write(firewall string) {
	s.Configure(`
listeners: [{address: "%s", routes: [{respond: {status: 200}, limit: {requests: {rate: 1/h, burst: 2}, ban: 1h, ban_after: 1}}]}]
firewall: %s`, s.address, firewall)
}

// pester asks again and again until something has happened.
func (s strict) pester(t *testing.T, client, what string, happened func() bool) {
	t.Helper()
	must.Eventually(t, what, func() bool {
		_, _ = s.host.From(netip.MustParseAddr(client)).Get(s.address, "/")
		return happened()
	})
}

func (s strict) earnBan(t *testing.T, client string) {
	t.Helper()
	s.pester(t, client, "a ban on "+client, func() bool { return strings.Contains(s.Do("bans").Stdout, client) })
}

func TestBansEarnedInObserveModeEndWithIt(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Appliance){
		"by a reload":  func(a *rig.Appliance) { a.Do("reload") },
		"by a restart": func(a *rig.Appliance) { restart(a, syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const earlier, observed, manual = "127.0.0.71", "127.0.0.72", "127.0.0.73"
			s := newStrict(t, "{}")
			s.earnBan(t, earlier)
			s.write("{mode: observe}")
			s.Do("reload")
			s.earnBan(t, observed)
			s.Do("ban", manual)
			s.Do("reload")
			wantText(t, s.Do("bans").Stdout, "(observed)")

			s.write("{}")
			end(s.Appliance)
			if bans := s.Bans(); len(bans) != 2 || bans[0].Prefix != earlier+"/32" || bans[1].Prefix != manual+"/32" {
				t.Errorf("the bans are %+v", bans)
			}
		})
	}
}

func TestAutomaticBansWaitForATrustFeed(t *testing.T) {
	t.Parallel()
	const cdn, stranger = "127.0.0.74", "127.0.0.75"
	published := make(chan struct{})
	source := rig.Loopback(t).Serve(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-published:
			fmt.Fprintln(w, cdn)
		case <-r.Context().Done():
		case <-time.After(time.Minute):
		}
	})
	s := newStrict(t, "{feeds: [{name: cdn, source: 'http://"+source+"', action: trust}]}")
	s.pester(t, cdn, "a ban to be held back", func() bool { return strings.Contains(s.Daemon.Result().Stderr, "wait until the feed cdn") })
	close(published)
	s.earnBan(t, stranger)
	if bans := s.Bans(); len(bans) != 1 {
		t.Errorf("the bans are %+v", bans)
	}
}
