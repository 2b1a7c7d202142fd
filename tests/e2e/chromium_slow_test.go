//go:build slow

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// subscriberPage subscribes both ways, and reports each event, in order. Reports
// go straight to the origin, so that they still arrive when the appliance has stopped.
const subscriberPage = `<!doctype html><meta charset="utf-8"><script>
let reported = Promise.resolve();
function report(by, event, data) {
	const body = JSON.stringify({by, event, data});
	reported = reported.then(() => fetch("http://%s/", {method: "POST", mode: "no-cors", body}));
}
const socket = new WebSocket("ws://" + location.host + "/live/news");
for (const [by, source] of [["WebSocket", socket], ["EventSource", new EventSource("/live/news")]]) {
	source.onopen = () => report(by, "open", "");
	source.onmessage = event => report(by, "message", event.data);
}
socket.onclose = event => report("WebSocket", "close", String(event.code));
</script>`

type pageReport struct{ By, Event, Data string }

func TestSlowChromiumSubscribesToTheHubBothWays(t *testing.T) {
	t.Parallel()
	chromium := rig.Program(t, "chromium")
	host, address := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress()
	reports := make(chan pageReport, 64)
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		var report pageReport
		if json.NewDecoder(r.Body).Decode(&report) == nil {
			reports <- report
			return
		}
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprintf(w, subscriberPage, r.Context().Value(http.LocalAddrContextKey))
	})
	const token = "a-token-for-the-browser-test"
	appliance := host.Cutwater(`
listeners:
  - address: "%s"
    routes:
      - {path: /live/, hub: {publish_token_file: "%s"}}
      - {proxy: "http://%s"}
`, address, rig.WriteFile(t, rig.TempDir(t), "token", token), origin)

	startChromium(t, host, chromium, "http://"+address+"/")
	wantReports(t, reports, "open", "", "WebSocket", "EventSource")
	publish := func(message string) {
		t.Helper()
		reply, err := host.Connect(address, nil).Exchange(fmt.Sprintf(
			"POST /live/news HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", address, token, len(message), message))
		if err != nil || reply.Status/100 != 2 {
			t.Fatalf("a publish got %d %q, %v", reply.Status, reply.Body, err)
		}
		wantReports(t, reports, "message", message, "WebSocket", "EventSource")
	}
	publish("hello")
	publish(" lines\n\nid: 7\ndata: stay data\n")
	publish("naïve 水 🌊")
	publish(strings.Repeat("0123456789", 7000)) // past a 16-bit frame length
	appliance.Do("reload")
	publish("after a reload")

	appliance.Daemon.Signal(syscall.SIGTERM)
	wantReports(t, reports, "close", "1012", "WebSocket")
}

func startChromium(t *testing.T, host rig.Host, program, url string, flags ...string) {
	t.Helper()
	home := rig.TempDir(t)
	commandLine := []string{
		"env", "HOME=" + home, "TMPDIR=" + home, program, "--user-data-dir=" + home,
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
	}
	if os.Geteuid() == 0 {
		commandLine = append(commandLine, "--no-sandbox") // As root it starts no other way.
	}
	host.Start(slices.Concat(commandLine, flags, []string{url})...)
}

// wantReports checks that the next reports are of this event, one by each of the subscribers.
func wantReports(t *testing.T, reports <-chan pageReport, event, data string, subscribers ...string) {
	t.Helper()
	due := map[pageReport]bool{}
	for _, by := range subscribers {
		due[pageReport{by, event, data}] = true
	}
	for len(due) > 0 {
		select {
		case report := <-reports:
			if !due[report] {
				t.Fatalf("the page reports %.80q, want one of %.80v", report, due)
			}
			delete(due, report)
		case <-time.After(2 * rig.Patience):
			t.Fatalf("the page never reported %.80v", due)
		}
	}
}
