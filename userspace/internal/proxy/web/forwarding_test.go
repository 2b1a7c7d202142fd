package web

import (
	"net/http"
	"strings"
	"testing"
)

var forgeable = []string{
	"True-Client-IP", "CF-Connecting-IP", "X-Client-IP", "Client-IP", "Fastly-Client-IP", "X-Cluster-Client-IP", "Proxy",
	"Forwarded", "Forwarded-For", "X-Forwarded", "X-Forwarded-Host", "X-Forwarded-User", "X-Forwarded-Port", "X-Real-IP",
	"X-Original-URL", "X-Rewrite-URL", "Remote-User", "Remote-Groups", "Remote-Name", "Remote-Email", "X-Auth-Request-User",
	"X-Auth-Request-Preferred-Username", "X-authentik-username", "X-authentik-groups", "X-authentik-meta-app",
	"X-Scheme", "X-Forwarded-" + strings.Repeat("long", 20),
}

// forgedIn returns the fields in which the upstream saw the word "forged".
func forgedIn(saw http.Header) (names []string) {
	for name, values := range saw {
		if strings.Contains(strings.Join(values, " "), "forged") {
			names = append(names, strings.TrimPrefix(name, "Saw-"))
		}
	}
	return names
}

func TestNoClaimOfAClientReachesTheUpstream(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]", origin(t, mirror))
	for _, trusted := range []bool{false, true} {
		e.trustLoopback.Store(trusted)
		c := e.dial()
		for _, name := range forgeable {
			spellings := []string{name, strings.ToUpper(name), strings.ReplaceAll(name, "-", "_"), strings.ReplaceAll(name, "-", ".")}
			saw := c.get("/", strings.Join(spellings, ": forged\r\n")+": forged").Header
			expect(t, "what passed of "+name, strings.Join(forgedIn(saw), " "), "")
		}
		for _, name := range []string{"X-authentik-CSRF", "X-Requested-With", "X-User", "Priority", "Remote", "Proxy-Status"} {
			expect(t, name, c.get("/", name+": own").Header.Get("Saw-"+name), "own")
		}
	}
}

func TestTrustedHeadersPassOnlyFromATrustedProxyAndAsSpelled(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]\ntrusted_headers: [x-forwarded-host, Remote-User, X-Tenant]", origin(t, mirror))
	for _, name := range []string{"X-Forwarded-Host", "Remote-User", "X-Tenant"} {
		e.trustLoopback.Store(false)
		expect(t, "from a client", strings.Join(forgedIn(e.dial().get("/", name+": forged").Header), " "), "")
		e.trustLoopback.Store(true)
		saw := e.dial().get("/", name+": real", strings.ReplaceAll(name, "-", "_")+": forged", "X-Forwarded-User: forged").Header
		expect(t, "the proxy's field", strings.Join(saw.Values("Saw-"+name), " "), "real")
		expect(t, "its client's", strings.Join(forgedIn(saw), " "), "")
	}
	expect(t, "with none from the proxy", e.dial().get("/").Header.Get("Saw-X-Forwarded-Host"), "example.com")
}

func TestClientHeaderAloneNamesTheClient(t *testing.T) {
	for name, value := range map[string]string{"CF-Connecting-IP": "198.18.0.1", "X-Visitor": "198.18.0.1", "Forwarded": `for="198.18.0.1:99"`} {
		e := startEdge(t, "[{proxy: %q}]\nclient_header: %s", origin(t, mirror), name)
		saw := e.dial().get("/", name+": "+value).Header
		expect(t, "a direct client", saw.Get("Saw-X-Forwarded-For")+saw.Get("Saw-"+name), "127.0.0.1")
		e.trustLoopback.Store(true)
		saw = e.dial().get("/", "X-Forwarded-For: 198.18.0.2", name+": 198.18.0.3, "+value).Header
		expect(t, "the client", saw.Get("Saw-X-Forwarded-For"), "198.18.0.1")
		expect(t, "the field itself", saw.Get("Saw-"+name), map[bool]string{true: value}[name != "Forwarded"])
		expect(t, "with no such field", e.dial().get("/", "X-Forwarded-For: 198.18.0.2").Header.Get("Saw-X-Real-IP"), "127.0.0.1")
	}
}

func TestWithNoClientHeaderNoFieldNamesTheClient(t *testing.T) {
	e := startEdge(t, "[{proxy: %q}]\nclient_header: none", origin(t, mirror))
	e.trustLoopback.Store(true)
	saw := e.dial().get("/", "X-Forwarded-For: 198.18.0.2", "None: 198.18.0.3").Header
	expect(t, "the client", saw.Get("Saw-X-Real-IP"), "127.0.0.1")
}

func TestTheSchemeFollowsATrustedProxy(t *testing.T) {
	e := startEdge(t, `[{proxy: %q, request_headers: {set: {X-Scheme: "{scheme}"}}}]`, origin(t, mirror))
	schemes := func(said string) string {
		saw := e.dial().get("/", "X-Forwarded-Proto: "+said).Header
		return strings.Join(append(saw.Values("Saw-X-Forwarded-Proto"), saw.Get("Saw-X-Scheme")), " ")
	}
	expect(t, "a client's word", schemes("https"), "http http")
	e.trustLoopback.Store(true)
	for said, want := range map[string]string{"HTTPS": "https", "wss": "https", "http": "http", "https, http": "http", "javascript": "http"} {
		expect(t, said, schemes(said), want+" "+want)
	}
}

func TestANamedClientIsLimitedEvenInATrustedRange(t *testing.T) {
	e := startEdge(t, "[{respond: {}, limit: 1/h}]")
	e.trustLoopback.Store(true)
	for named, want := range map[string]int{"": 200, trustedHop: 429, "127.0.0.1": 429, allowedClient.String(): 200} {
		c := e.dial()
		expect(t, "the first of "+named, c.get("/", "X-Forwarded-For: "+named).StatusCode, 200)
		expect(t, "the second of "+named, c.get("/", "X-Forwarded-For: "+named).StatusCode, want)
	}
}
