package web

import (
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

type abortRecorder struct {
	recorder
	aborted bool
}

func (r *abortRecorder) Abort() { r.aborted = true }

// A request that has waited for a turn is dropped if its client has gone, which shows that it waited.
func TestOnlyCostlyRequestsTakeTurns(t *testing.T) {
	routes := []config.Route{{Respond: &config.Respond{Status: 403}}, {Respond: &config.Respond{Status: 200}}}
	routes[0].Match.PathRegexps = []string{`[a-z]{1,100}\.php$`}
	router := New(routing.New(routing.Host{Sources: new(testSources)}))
	t.Cleanup(router.Close)
	t.Cleanup(router.shared.Close)
	handler := must.Get(router.Compile(&config.Config{Listeners: []config.Listener{{Routes: routes}, {Routes: routes[1:]}}}, nil, routing.Upstreams{})).Handler
	for name, test := range map[string]struct {
		listener, pathSize int
		longField          string
		costly             bool
	}{
		"ordinary":             {0, 20, "", false},
		"a large expression":   {0, 500, "", true},
		"no expression":        {1, 500, "", false},
		"a long path":          {1, 2000, "", true},
		"a long list":          {1, 20, "Cache-Control", true},
		"long cookies are not": {1, 20, "Cookie", false},
	} {
		for _, gone := range []bool{true, false} {
			r := &message.Request{Method: "GET", Target: []byte("/" + strings.Repeat("a", test.pathSize)), Peer: somePeer}
			if test.longField != "" {
				r.Header.Add(test.longField, strings.Repeat("a,", 5000))
			}
			if gone {
				r.Cancel(message.ErrClientGone)
			}
			w := new(abortRecorder)
			handler(test.listener).Serve(w, r)
			expect(t, name+": dropped", w.aborted, test.costly && gone)
			expect(t, name+": answered", w.status == 200, !w.aborted)
		}
	}
}
