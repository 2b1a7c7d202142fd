package e2e_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

type whyRequest struct {
	Verdict string
	Request struct {
		Route, File, Action, Upstream, Target string
		Line, Status                          int
		Limits                                []whyLimit
	}
}

type whyLimit struct {
	Name            string
	Exceeded, Known bool
}

func TestWhyExplainsA429AndCausesNone(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	var served atomic.Int32
	appliance := host.Cutwater(`listeners:
  - address: "%s"
    routes:
      - {name: api, path: /api, strip_prefix: true, limit: {name: few, requests: 2/1h}, proxy: app}
upstreams: {app: {servers: "http://%s"}}
`, address, host.Serve(func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		hello(w, r)
	}))
	url := "http://" + address + "/api/users?page=2"
	want := func(client string, status int, limit whyLimit, flags ...string) {
		t.Helper()
		why := rig.Read[whyRequest](appliance, append([]string{"why", client, "--url", url}, flags...)...)
		got := why.Request
		if why.Verdict != "pass" || got.Route != "api" || got.File != appliance.ConfigFile || got.Line != 4 || got.Action != "proxy" ||
			got.Upstream != "app" || got.Status != status || status == 0 && got.Target != "/users?page=2" || !slices.Equal(got.Limits, []whyLimit{limit}) {
			t.Fatalf("got %+v, want status %d and %+v", why, status, limit)
		}
	}

	for range 3 {
		want("127.0.0.1", 0, whyLimit{"few", false, true})
	}
	if requests := appliance.Stats().HTTP.Requests; requests != 0 || served.Load() != 0 {
		t.Fatalf("explaining counted %d requests, and sent %d", requests, served.Load())
	}
	for _, status := range []int{200, 200, 429} {
		if reply := must.Get(host.Get(address, "/api")); reply.Status != status {
			t.Fatalf("got %d, want %d", reply.Status, status)
		}
	}
	must.Eventually(t, "the refusal in a plain why", func() bool { // it is remembered only for seconds
		must.Get(host.Get(address, "/api"))
		return strings.Contains(appliance.Do("why", "127.0.0.1").Stdout, `"few", has just refused it`)
	})
	want("127.0.0.1", 429, whyLimit{"few", true, true})
	wantText(t, appliance.Do("why", "127.0.0.1", "--url", url).Stdout, "few: refuse: exceeded", "429 Too Many Requests")
	want("198.18.0.9", 0, whyLimit{"few", false, true})
	want("127.0.0.1", 0, whyLimit{"few", false, false}, "-c", appliance.ConfigFile)

	appliance.Configure("listeners:\n"+responding, address, "hello")
	appliance.Do("reload")
	if got := rig.Read[whyRequest](appliance, "why", "127.0.0.1", "--url", url).Request; got.Action != "respond" || got.Status != 200 {
		t.Fatalf("after a reload, got %+v", got)
	}
}
