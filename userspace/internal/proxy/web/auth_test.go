package web

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/cutwater/cutwater/internal/must"
)

func passwordFile(t *testing.T, user, password string) string {
	hash := must.Get(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))
	return writeFile(t, "htpasswd", []byte(user+":"+string(hash)+"\n"))
}

func basic(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func (a answer) all(name string) string { return strings.Join(a.Header.Values(name), "|") }

func TestBasicAuth(t *testing.T) {
	const routes = "[{path: /admin, basic_auth: {file: %q, realm: Staff}, routes: [{files: {root: %q}}]}, {proxy: %q}]"
	root, app := site(t, "admin/a"), origin(t, mirror)
	e := startEdge(t, routes, passwordFile(t, "ann", "pä:ss"), root, app)
	c := e.dial()
	right := basic("ann:pä:ss")
	expect(t, "the right password", c.get("/admin/a", right).gist(), "admin/a")
	for _, fields := range []string{
		"X: y", "Authorization: Bearer x", "Authorization: Basic !", basic("ann:"), basic("ann:pä"), basic("bob:pä:ss"),
		right + "\r\n" + basic("bob:x"), basic("bob:x") + "\r\n" + right,
	} {
		got := c.get("/admin/a", fields)
		expect(t, fields, got.gist()+" "+got.all("WWW-Authenticate"), `401 Basic realm="Staff", charset="UTF-8"`)
	}
	for _, target := range []string{"/admin", "//admin/a", "/%61dmin%2fa", `/admin\a`, "/admin/none"} {
		expect(t, target, c.get(target).gist(), "401")
	}
	expect(t, "an open route", c.get("/open").gist(), "/open")
	e.load(routes, passwordFile(t, "ann", "new"), root, app)
	expect(t, "a password that was changed", c.get("/admin/a", right).gist(), "401")
	expect(t, "the new one", c.get("/admin/a", basic("ann:new")).gist(), "admin/a")
}

func TestLimitsThenGuardsRunParentFirst(t *testing.T) {
	var asked atomic.Int32
	judge := origin(t, func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.WriteHeader(http.StatusForbidden)
	})
	c := startEdge(t, "[{limit: {requests: 2/h}, basic_auth: {file: %q}, routes: [{forward_auth: {url: %q}, respond: {status: 200}}]}]",
		passwordFile(t, "ann", "x"), judge).dial()
	expect(t, "the parent's guard", c.get("/").gist(), "401")
	expect(t, "the child's", c.get("/", basic("ann:x")).gist(), "403")
	expect(t, "the limit", c.get("/", basic("ann:x")).gist(), "429")
	expect(t, "questions", asked.Load(), 1)
}

func TestTheClientCannotForgeTheQuestion(t *testing.T) {
	questions := make(chan *http.Request, 1)
	judge := origin(t, func(_ http.ResponseWriter, r *http.Request) { questions <- r.Clone(t.Context()) })
	e := startEdge(t, `[{path: /a, strip_prefix: true, proxy: %q, forward_auth: {url: "%s/verify?v=1", copy_headers: [Remote-User, Authorization]}}]`,
		origin(t, mirror), judge)
	for _, trusted := range []bool{false, true} {
		e.trustLoopback.Store(trusted)
		scheme, client := "http", "127.0.0.1"
		if trusted {
			scheme, client = "https", "198.18.0.9"
		}
		got := e.dial().ask("App.Example.:8443", "DELETE /a/%62?c", "Cookie: s=1", "Authorization: Bearer t", "If-None-Match: *",
			"X-Forwarded-For: 198.18.0.9", "X-Forwarded-Proto: https", "x-forwarded-host: open.example", "X-Forwarded-Uri: /open",
			"X_Forwarded_Uri: /open", "X-Forwarded-Method: GET", "X-Original-URL: /open", "x_original_method: GET",
			"X-Original-URI: /open", "X-Real-IP: 198.18.0.1", "Forwarded: for=x", "Remote_User: root")
		expect(t, "the request", got.gist(), "/%62?c")
		question := await(t, "the question", questions)
		expect(t, "its line", question.Method+" http://"+question.Host+question.RequestURI, "GET "+judge+"/verify?v=1")
		want := map[string]string{
			"Cookie": "s=1", "Authorization": "Bearer t", "X-Forwarded-For": client, "X-Real-Ip": client,
			"X-Forwarded-Method": "DELETE", "X-Forwarded-Proto": scheme, "X-Forwarded-Host": "app.example:8443",
			"X-Forwarded-Uri": "/a/%62?c", "X-Original-Uri": "/a/%62?c", "X-Original-Method": "DELETE", "X-Original-Url": scheme + "://app.example:8443/a/%62?c",
		}
		for name, values := range question.Header {
			expect(t, name, strings.Join(values, "|"), want[name])
		}
		expect(t, "its fields", len(question.Header), len(want))
	}
}

func TestCopiedFieldsReplaceTheClientsAndCookiesReachIt(t *testing.T) {
	var connections atomic.Int32
	judge := rawOrigin(t, func(w *wire, _ int) {
		connections.Add(1)
		for range 3 {
			w.request()
			w.send("HTTP/1.1 202 Accepted\r\nremote-user: ann\r\nX-Forwarded-User: a\r\nX-Forwarded-User: b\r\nPrivate: p\r\n" +
				"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 2\r\n\r\nok")
		}
	})
	app := origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "c=3")
		mirror(w, r)
	})
	c := startEdge(t, `[{forward_auth: {url: %q, copy_headers: [Remote-User, Remote-Groups, X-Forwarded-User]}, routes: [
    {path: /own, respond: {status: 204}}, {path: /files, files: {root: %q, otherwise: %[3]q}}, {proxy: %[3]q}]}]`, judge, site(t), app).dial()
	for _, target := range []string{"/", "/files/none"} {
		got := c.get(target, "REMOTE-USER: root", "Remote_User: root", "Remote-Groups: admins", "remote_groups: admins",
			"X-Forwarded-User: root", "Connection: Remote-User")
		for name, want := range map[string]string{
			"Saw-Remote-User": "ann", "Saw-X-Forwarded-User": "a|b", "Set-Cookie": "a=1|b=2|c=3",
			"Saw-Remote_user": "", "Saw-Remote-Groups": "", "Saw-Remote_groups": "", "Saw-Private": "", "Private": "", "Saw-X-Original-Url": "",
		} {
			expect(t, target+" "+name, got.all(name), want)
		}
	}
	expect(t, "cookies on our own reply", c.get("/own").all("Set-Cookie"), "a=1|b=2")
	expect(t, "connections", connections.Load(), 1)
}

func TestForwardAuthPassesRefusalsAndFailsClosed(t *testing.T) {
	app := origin(t, func(http.ResponseWriter, *http.Request) { t.Error("a request got through") })
	judge := rawOrigin(t, func(w *wire, _ int) {
		switch status := strings.TrimPrefix(w.request().Header.Get("X-Forwarded-Uri"), "/"); status {
		case "slow":
			_, _ = w.rest()
		case "101":
			w.send("HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: x\r\n\r\n")
		default:
			w.send("HTTP/1.1 " + status + " X\r\nConnection: close\r\nLocation: /in\r\nWWW-Authenticate: W\r\nSet-Cookie: s=\r\n\r\nwhy")
		}
	})
	c := startEdge(t, `[{path: /dead, forward_auth: {url: %q}, proxy: %[3]q},
    {path: /slow, timeouts: {response: 20ms}, forward_auth: {url: %[2]q}, proxy: %[3]q},
    {errors: [{statuses: [401], file: %[4]q}], forward_auth: {url: %[2]q}, proxy: %[3]q}]`, deadOrigin(t), judge, app, writeFile(t, "page", []byte("page"))).dial()
	for _, status := range []int{302, 401, 403} {
		got := c.get("/" + strconv.Itoa(status))
		expect(t, "the refusal", got.gist()+got.all("WWW-Authenticate")+got.all("Set-Cookie")+got.body, strconv.Itoa(status)+" /inWs=why")
	}
	for target, want := range map[string]string{"/500": "502", "/503": "502", "/101": "502", "/garbage": "502", "/dead": "502", "/slow": "504"} {
		expect(t, target, c.get(target).gist(), want)
	}
}

func TestForwardAuthLeavesTheBodyAndExpectAlone(t *testing.T) {
	judge := origin(t, func(w http.ResponseWriter, r *http.Request) {
		expect(t, "the question's length", r.ContentLength, 0)
		expect(t, "its Expect", r.Header.Get("Expect"), "")
		if r.Header.Get("Cookie") == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	e := startEdge(t, "[{forward_auth: {url: %q}, proxy: %q}]", judge, origin(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Expect")+" "+string(must.Get(io.ReadAll(r.Body))))
	}))
	const post = "POST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n"
	c := e.dial()
	c.send(post + "\r\n")
	expect(t, "a stranger's first head", c.head().StatusCode, 401)
	c.Close()
	c = e.dial()
	c.send(post + "Cookie: s=1\r\n\r\n")
	expect(t, "a user's", c.head().StatusCode, 100)
	c.send("form")
	expect(t, "the reply", c.answer().gist(), " form")
}

func TestAClientThatLeavesCancelsTheQuestion(t *testing.T) {
	asked, ended := make(chan struct{}), make(chan error, 1)
	judge := rawOrigin(t, func(w *wire, _ int) {
		w.request()
		close(asked)
		_, err := w.rest()
		ended <- err
	})
	c := startEdge(t, "[{forward_auth: {url: %q}, respond: {status: 200}}]", judge).dial()
	c.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	await(t, "the question", asked)
	expect(t, "arming a reset", c.Conn.(*net.TCPConn).SetLinger(0), nil)
	c.Close()
	expect(t, "the judge gave up first", errors.Is(await(t, "the question's end", ended), os.ErrDeadlineExceeded), false)
}

func TestACopiedFieldCannotBeForgedInTheTrailer(t *testing.T) {
	app := rawOrigin(t, func(w *wire, _ int) {
		r := w.request()
		_, _ = io.Copy(io.Discard, r.Body)
		w.send("HTTP/1.1 204 X\r\nSaw: " + r.Trailer.Get("Remote-User") + r.Trailer.Get("Sum") + "\r\n\r\n")
	})
	c := startEdge(t, "[{buffer: none, forward_auth: {url: %q, copy_headers: [Remote-User]}, proxy: %q}]", origin(t, mirror), app).dial()
	c.send(chunkedPost + "1\r\na\r\n0\r\nRemote-User: root\r\nSum: 7\r\n\r\n")
	expect(t, "the trailer", c.answer().all("Saw"), "7")
}

func TestNoClaimPassesInTheTrailerOrUnderAnotherSpelling(t *testing.T) {
	app := rawOrigin(t, func(w *wire, _ int) {
		r := w.request()
		_, _ = io.Copy(io.Discard, r.Body)
		w.send(fmt.Sprintf("HTTP/1.1 204 X\r\nSaw: %v %v\r\n\r\n", r.Header["Remote_user"] != nil || r.Header["X_role"] != nil, r.Trailer))
	})
	c := startEdge(t, "[{buffer: none, request_headers: {remove: Remote-User, set: {X-Role: guest}, add: {Sum: 1}}, proxy: %q}]", app).dial()
	const claims = "Remote-User: root\r\nremote_user: root\r\nX-Role: root\r\nX_Role: root\r\nX-Forwarded-For: 198.18.0.1\r\n" +
		"X-Real-IP: 198.18.0.1\r\nX-Forwarded-Proto: https\r\nAuthorization: Basic cm9vdDo=\r\n"
	c.send("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n" + claims + "\r\n1\r\na\r\n0\r\n" + claims + "Sum: 7\r\n\r\n")
	expect(t, "imitations, and the trailer", c.answer().all("Saw"), "false map[Sum:[7]]")
}
