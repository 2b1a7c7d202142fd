package config

import (
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// everyKey has a place, such as <engine.workers>, for each key that docs/reference/limits.md lists.
const everyKey = `
interfaces: [{<interfaces.mode> name: eth0}]
engine: {<engine.workers> <engine.driver> <engine.busy_poll> <engine.stop_timeout> <engine.drain_timeout>}
access_log: {<access_log.format> path: /log}
firewall: {<firewall.mode> <firewall.syn_cookies> <firewall.max_bans>
  abuse: {<firewall.abuse.ban>},
  feeds: [{<firewall.feeds.refresh> <firewall.feeds.carve_outs> source: /list}],
  limits: [{<firewall.limits.packets> <firewall.limits.new_connections> name: a, connections: 1},
    {<firewall.limits.connections> <firewall.limits.ban_after> name: b, new_connections: 1/s, ban: 1m}]}
listeners:
  - address: ":80"
    timeouts: {<listeners.timeouts.header> <listeners.timeouts.idle>}
    routes:
      - {<routes.max_body> <routes.buffer> <routes.compress> path: /a, proxy: app,
         timeouts: {<routes.timeouts.connect> <routes.timeouts.response> <routes.timeouts.stall>},
         websocket: {<routes.websocket.max_message> <routes.websocket.messages>},
         limit: {<routes.limit.ban_after> <routes.limit.concurrent> name: c, requests: 1/s, ban: 1m}}
      - {path: /b, redirect: {<routes.redirect.status> to: /}}
      - {path: /c, hub: {<routes.hub.history> publish_token_file: /token}}
  - {<listeners.max_request_line> address: ":82", routes: [{proxy: app}]}
  - {address: ":81", protocol: rpc, routes: [{<routes.max_message> proxy: "rpc://127.0.0.1:1"}]}
upstreams:
  app: {<upstreams.balance> max_requests: 1, queue: {<upstreams.queue.length> <upstreams.queue.timeout>},
    servers: [{<upstreams.servers.weight> url: "http://127.0.0.1:1"}],
    health: {<upstreams.health.every> <upstreams.health.timeout> <upstreams.health.fails> <upstreams.health.passes> path: /}}
  other: {<upstreams.max_requests> servers: "http://127.0.0.1:1"}
`

// withKey parses everyKey with that one key set, or with none if the value is empty.
func withKey(t *testing.T, key, value string) (*Config, error) {
	t.Helper()
	text := everyKey
	if key == "firewall.abuse.ban_after" { // it is refused without a ban
		text = strings.Replace(text, "<firewall.abuse.ban>", "<"+key+"> ban: 1m", 1)
	}
	if !strings.Contains(text, "<"+key+">") {
		t.Fatalf("everyKey has no place for %s", key)
	}
	if value != "" {
		text = strings.Replace(text, "<"+key+">", key[strings.LastIndex(key, ".")+1:]+": "+value+",", 1)
	}
	text = regexp.MustCompile(`<[a-z_.]+>`).ReplaceAllString(text, "")
	config, err := Parse(Sources{Main: "limits", Files: map[string][]byte{"limits": []byte(text)}})
	if err == nil {
		config.Sources = Sources{}
		config.Listeners[0].Routes[0].Timeouts.StreamStall = 0 // any stated stall sets this too
	}
	return config, err
}

func TestTheTableOfLimitsHasTheRealDefaultsAndMaxima(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/limits.md")
	expect(t, "error", err, nil)
	rows := regexp.MustCompile("\\| `([a-z_.]+)` \\| (?:`(.+?)`|[^|]+) \\| (?:([0-9,]+) \\|)?").FindAllStringSubmatch(string(page), -1)
	expect(t, "rows, at least", len(rows) >= strings.Count(everyKey, "<"), true)
	for _, row := range rows {
		key, standard, maximum := row[1], row[2], row[3]
		unset, err := withKey(t, key, "")
		expect(t, "error", err, nil)
		if set, err := withKey(t, key, standard); err != nil || !reflect.DeepEqual(set, unset) {
			t.Errorf("%s is not the default of %s (%v)", standard, key, err)
		}
		if most, err := strconv.Atoi(strings.ReplaceAll(maximum, ",", "")); err == nil {
			_, at := withKey(t, key, strconv.Itoa(most))
			if _, past := withKey(t, key, strconv.Itoa(most+1)); at != nil || past == nil {
				t.Errorf("%s is not the maximum of %s (%v)", maximum, key, at)
			}
		}
	}
}
