//go:build slow

package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// visitorPage runs a script, and sends what that returns straight to the origin. Gallery loads images
// that no cache has, and counts those that arrived.
const visitorPage = `<!doctype html><link rel="icon" href="data:,"><body><script>
const sleep = ms => new Promise(wake => setTimeout(wake, ms));
async function gallery(count, base = "") {
	const loads = Array.from({length: count}, () => new Promise(settle => {
		const image = document.body.appendChild(new Image());
		image.onload = () => settle(1);
		image.onerror = () => settle(0);
		image.src = base + "/thumbnail?" + Math.random();
	}));
	return (await Promise.all(loads)).reduce((sum, one) => sum + one);
}
(async () => { %s })().catch(String).then(body => fetch("http://%s/report", {method: "POST", mode: "no-cors", body}));
</script>`

func TestSlowChromiumIsNeverBanned(t *testing.T) {
	chromium, certificate := rig.Program(t, "chromium"), rig.NewCertificate(t)
	for _, visit := range []struct {
		name, limit, script string
		distrusts           bool   // the certificate, so the page comes from the plain listener
		leastAbuse          uint64 // in failed_handshakes
	}{
		{name: "a whole page under the README's limit", limit: "{requests: {rate: 50/s, burst: 500}, ban: 10m}",
			script: `return await gallery(100) == 100`},
		{name: "reloads past 50 a second", limit: "{requests: 50/s, ban: 10m}",
			script: `let shown = 0; for (let i = 0; i < 5; i++) shown += await gallery(150); return shown >= 50`},
		{name: "a large page past 10 a second", limit: "{requests: 10/s, ban: 10m}",
			script: `return await gallery(1000) < 1000`},
		{name: "cancelled loads", limit: "none", script: `
			let cancelled = 0;
			for (let i = 0; i < 30; i++) {
				const scroll = new AbortController();
				const loads = Array.from({length: 60}, () => fetch("/endless?" + Math.random(), {signal: scroll.signal}).catch(() => cancelled += scroll.signal.aborted));
				await sleep(100);
				scroll.abort();
				await Promise.all(loads);
			}
			return cancelled == 1800`},
		{name: "links with the wrong scheme", limit: "none", distrusts: true, leastAbuse: 200,
			script: `return await gallery(100, "https://PLAIN") + await gallery(100, "http://SECURE") == 0`},
		{name: "a certificate that it distrusts", limit: "none", distrusts: true, leastAbuse: 24,
			script: `let shown = 0; for (let i = 0; i < 30; i++) shown += await gallery(1, "https://SECURE"); return shown == 0`},
	} {
		t.Run(visit.name, func(t *testing.T) {
			host, secure, plain := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress(), rig.FreeAddress()
			script, reports := strings.NewReplacer("PLAIN", plain, "SECURE", secure).Replace(visit.script), make(chan string, 1)
			origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
				switch r.URL.Path {
				case "/":
					fmt.Fprintf(w, visitorPage, script, r.Context().Value(http.LocalAddrContextKey))
				case "/thumbnail":
					w.Header().Set("Content-Type", "image/svg+xml")
					fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>`)
				case "/endless":
					<-r.Context().Done()
				case "/report":
					body, _ := io.ReadAll(r.Body)
					reports <- string(body)
				}
			})
			appliance := host.Cutwater(`
firewall: {abuse: {ban: 10m}}
listeners:
  - {address: "%s", tls: %s, routes: [{limit: %s, proxy: "http://%s"}]}
  - {address: "%s", routes: [{proxy: "http://%[4]s"}]}
`, secure, certificate.YAML(), visit.limit, origin, plain)

			if visit.distrusts {
				startChromium(t, host, chromium, "http://"+plain+"/")
			} else {
				startChromium(t, host, chromium, "https://"+secure+"/", "--ignore-certificate-errors")
			}
			select {
			case report := <-reports:
				if report != "true" {
					t.Errorf("the page reports %s", report)
				}
			case <-time.After(2 * time.Minute):
				t.Error("the page never reported")
			}
			abuse := appliance.Stats().Abuse
			for kind, count := range abuse {
				if mishap := kind == "failed_handshakes"; mishap && count < visit.leastAbuse || !mishap && count > 0 {
					t.Errorf("%s is %d", kind, count)
				}
			}
			pingFlood().commit(t, host.From(flooder), plain)
			wantOnlyTheFlooderBanned(t, appliance, func() {})
		})
	}
}
