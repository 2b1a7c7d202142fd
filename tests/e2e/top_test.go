package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

type overview struct {
	OverLimit []overLimit `json:"over_limit"`
	Bans      struct {
		Count  int
		Recent []rig.Ban
	}
}

type overLimit struct{ Source, Limit, Reason string }

func TestTopNamesTheSourcesOverEachKindOfLimit(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		e.server.ListenUDP(e.port(53))
		appliance := e.server.Cutwater(`
interfaces: [{name: lab0, mode: native}]
firewall: {limits: [{name: dns, protocol: udp, ports: 53, packets: 2/m}, {name: few, connections: 1}]}
listeners:
  - address: ":80"
    routes: [{limit: {name: app, requests: 1/m}, respond: {status: 200, body: hello}}]
`)
		occupy(t, e.bystander, e.port(80), 1)
		conn, flooder := occupy(t, e.client, e.port(80), 1)[0], e.client.DialUDP(e.port(53))
		source := netip.PrefixFrom(e.family.client, e.family.automaticBits).Masked().String()
		want := []overLimit{{source, "app", "requests"}, {source, "dns", "packet_rate"}, {source, "few", "connections"}}
		must.Eventually(t, fmt.Sprint("top to list only ", want), func() bool {
			flooder.Send("flood")
			_, _ = conn.Get("/")
			served(e.client, e.port(80))
			return slices.Equal(rig.Read[overview](appliance, "top").OverLimit, want)
		})
	})
}

func TestTopFollowsTheDaemonAndTheTerminal(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Install()
	appliance.Configure(proxying, address, host.Serve(hello))
	// The shell gives the status, since tmux 3.3 can miss a child's exit.
	const script = `echo "main screen"; NO_COLOR= "$@"; echo "status $?"; read -r line`
	term := openTerminal(t, append([]string{"sh", "-c", script, "sh"}, appliance.CommandLine("top")...)...)
	term.await("waiting for the daemon", "cutwater is not running")

	appliance.Start()
	appliance.Do("ban", "198.18.0.9", "--reason", "\x1b[2Jwiped\a")
	term.await("ready", "1 of 1 up", "198.18.0.9", `\x1b[2Jwiped\a`, "q quits")
	busy := regexp.MustCompile(`requests +[1-9]\d*/s .*█`)
	must.Eventually(t, "a request rate", func() bool {
		wantBody(t, host, address, "hello")
		return busy.MatchString(term.await())
	})
	wantText(t, term.do("capture-pane", "-p", "-e"), "\x1b[32m")

	term.resize(9, 2)
	term.await("cutwater…")
	term.resize(160, 50)
	term.await("Traffic "+strings.Repeat("─", 150), "198.18.0.9")

	appliance.Daemon.Stop(syscall.SIGTERM)
	term.await("waiting for the daemon")
	appliance.Start()
	term.await("ready", "198.18.0.9")
	term.press("q")
	term.await("main screen", "status 0")
}

func TestTopWorksOnATerminalThatNeverAnswersAndObeysNoColor(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Cutwater(oneListener, rig.FreeAddress())
	far, command := startOnMutePty(t, append([]string{"env", "NO_COLOR=yes"}, appliance.CommandLine("top")...)...)
	screen := bufio.NewReader(far)
	var drawn string
	for !strings.Contains(drawn, "Bans") {
		more, err := screen.ReadString('s')
		must.Succeed(t, err)
		drawn += more
	}
	if regexp.MustCompile(`\x1b\[[\d;]*[1-9][\d;]*m`).MatchString(drawn) {
		t.Errorf("styles in %q", drawn)
	}
	_, err := far.WriteString("\x03")
	must.Succeed(t, err)
	_, _ = io.Copy(io.Discard, screen)
	must.Succeed(t, command.Wait())
}

func TestTopWithoutATerminalPrintsOneFrameAndListsFewOfManyBans(t *testing.T) {
	t.Parallel()
	appliance := rig.Loopback(t).Install()
	wantFailure(t, appliance.Try("top"), 1, "cutwater is not running")
	appliance.Configure(oneListener, rig.FreeAddress())
	appliance.Start()
	var list strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&list, "198.18.%d.%d\n", i/250, i%250)
	}
	appliance.Do("ban", "--file", rig.WriteFile(t, t.TempDir(), "list", list.String()))
	appliance.Do("ban", "198.19.0.1")

	if bans := rig.Read[overview](appliance, "top").Bans; bans.Count != 5001 || len(bans.Recent) != 64 || bans.Recent[0].Prefix != "198.19.0.1/32" {
		t.Errorf("want the count and the newest 64, got %+v", bans)
	}
	frame := appliance.Do("top").Stdout
	if wantText(t, frame, "Bans 5,001 of 250,000", "198.19.0.1", "0/s"); strings.Count(frame, "\n") != 24 || strings.Contains(frame, "\x1b") {
		t.Errorf("want 24 plain lines, got %q", frame)
	}
}
