package e2e_test

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// ntlmChallenge is the shortest second message of NTLM, which asks for plain text and no target.
const ntlmChallenge = "NTLMSSP\x00\x02\x00\x00\x00" + "\x00\x00\x00\x00\x20\x00\x00\x00" + "\x02\x02\x00\x00" + "12345678"

// ntlmHello and ntlmUser are as much of the first and third messages as serveNTLM reads.
const ntlmHello = "NTLMSSP\x00\x01\x00\x00\x00"

func ntlmUser(name string) string {
	return "NTLMSSP\x00\x03" + strings.Repeat("\x00", 27) + string([]byte{byte(len(name)), 0, 0, 0, 44, 0, 0, 0}) + name
}

func ntlm(message string) string { return "NTLM " + base64.StdEncoding.EncodeToString([]byte(message)) }

// serveNTLM returns the URL of a server that signs connections in as IIS does, with any password, and
// answers with the user's name. With TLS it offers HTTP/2 too. signedIn counts open connections with a user.
func serveNTLM(t *testing.T, secure bool, signedIn *atomic.Int64) string {
	type session struct {
		challenged bool
		user       string
	}
	origin := httptest.NewUnstartedServer(nil)
	var sessions sync.Map
	origin.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		known, _ := sessions.LoadOrStore(r.RemoteAddr, new(session))
		s := known.(*session)
		token, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.Header.Get("Authorization"), "NTLM "))
		challenge := "NTLM"
		if strings.HasPrefix(string(token), ntlmHello) {
			s.challenged, challenge = true, ntlm(ntlmChallenge)
		} else if len(token) > 44 && s.challenged {
			s.user = string(token[binary.LittleEndian.Uint32(token[40:]):][:token[36]])
			signedIn.Add(1)
		}
		if s.user == "" {
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, s.user)
	})
	origin.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state != http.StateClosed {
			return
		}
		if s, known := sessions.LoadAndDelete(conn.RemoteAddr().String()); known && s.(*session).user != "" {
			signedIn.Add(-1)
		}
	}
	if secure {
		origin.TLS, origin.EnableHTTP2 = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}, true
		origin.StartTLS()
	} else {
		origin.Start()
	}
	t.Cleanup(origin.Close)
	return origin.URL
}

func TestNTLMSignsInOneClientOfOneConnection(t *testing.T) {
	t.Parallel()
	host, plain, secure, certificate := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress(), rig.NewCertificate(t)
	var signedIn atomic.Int64
	appliance := host.Cutwater(`
engine: {workers: 1}
trusted_proxies: 127.0.0.1
listeners:
  - {address: "%s", routes: [{proxy: app}]}
  - address: "%s"
    tls: %s
    routes:
      - {path: /guarded, forward_auth: "%s/", respond: {body: in}}
      - {path: /guard, proxy: "%[4]s"}
      - {proxy: app}
upstreams: {app: {servers: ["%s", "%s"], tls: {verify: false}}}
`, plain, secure, certificate.YAML(), serveNTLM(t, false, &signedIn), serveNTLM(t, false, &signedIn), serveNTLM(t, true, &signedIn))
	allClosed := func() {
		must.Eventually(t, "signed-in connections to close", func() bool { return signedIn.Load() == 0 })
	}

	// curl 7.88 hangs if a whole HTTP/2 reply overtakes the end of its empty POST, so it posts over HTTP/1.1 alone.
	for url, method := range map[string]string{"http://" + plain: "-da=1", "https://" + secure: "--get"} {
		for _, scheme := range []string{"--ntlm", "--anyauth"} {
			curl := []string{rig.Program(t, "curl"), "-sk", "-w", " %{http_code};", url + "/1", url + "/2"}
			wantText(t, host.Run(append(curl, scheme, "-u", "alice:secret", method)...).Stdout, "alice 200;alice 200;")
			wantText(t, host.Run(curl...).Stdout, " 401; 401;")
			allClosed()
		}
	}

	// A CDN brings many clients on one HTTP/2 connection.
	cdn := &http.Transport{TLSClientConfig: certificate.Client(), ForceAttemptHTTP2: true}
	ask := func(client, path, credentials, want string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+secure+path, nil)
		must.Succeed(t, err)
		if request.Header.Set("X-Forwarded-For", client); credentials != "" {
			request.Header.Set("Authorization", ntlm(credentials))
		}
		reply, err := cdn.RoundTrip(request)
		must.Succeed(t, err)
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		if got := fmt.Sprintf("%d %s", reply.StatusCode, body); err != nil || got != want || reply.ProtoMajor != 2 {
			t.Fatalf("%s got %q over %s, want %q (%v)", client, got, reply.Proto, want, err)
		}
	}
	const alice, bob, stranger = "198.18.0.1", "198.18.0.2", "198.18.0.3"
	ask(alice, "/", ntlmHello, "401 ")
	ask(bob, "/", ntlmHello, "401 ")
	appliance.Do("reload")
	ask(alice, "/", ntlmUser("alice"), "200 alice")
	ask(bob, "/", ntlmUser("bob"), "200 bob")
	for range 100 {
		ask(alice, "/", "", "200 alice")
		ask(stranger, "/", "", "401 ")
		ask(bob, "/", "", "200 bob")
	}
	ask(alice, "/guard", ntlmHello, "401 ")
	ask(alice, "/guard", ntlmUser("alice"), "200 alice")
	ask(alice, "/guarded", "", "401 ")
	ask(alice, "/guarded", ntlmHello, "401 ")
	ask(alice, "/guarded", ntlmUser("alice"), "200 in")
	ask(stranger, "/guarded", "", "401 ")
	must.Eventually(t, "signed-in connections to close", func() bool {
		cdn.CloseIdleConnections()
		return signedIn.Load() == 0
	})
}

// The server is OpenSSL's, since Go's cannot renegotiate.
func TestAnOldApplianceIsReachedWithoutVerifying(t *testing.T) {
	t.Parallel()
	host, address, origin, dir := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress(), rig.TempDir(t)
	openssl, cert, key := rig.Program(t, "openssl"), dir+"/cert.pem", dir+"/key.pem"
	if made := host.Run(openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=printer", "-set_serial", "-5", "-out", cert, "-keyout", key); made.Status != 0 {
		t.Fatal(made)
	}
	server := exec.CommandContext(t.Context(), openssl, "s_server", "-accept", origin, "-cert", cert, "-key", key, "-tls1_2", "-cipher", "AES256-SHA", "-state")
	commands, err := server.StdinPipe()
	must.Succeed(t, err)
	output, err := server.StdoutPipe()
	must.Succeed(t, err)
	server.Stderr = server.Stdout
	must.Succeed(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	lines := bufio.NewScanner(output)
	await := func(text string) {
		for lines.Scan() && !strings.Contains(lines.Text(), text) {
		}
	}
	await("ACCEPT")
	go func() {
		await("GET /")
		_, _ = io.WriteString(commands, "R\n") // renegotiate, and ask for a client certificate
		await("write finished")
		_, _ = io.WriteString(commands, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
	}()
	host.Cutwater(`
listeners: [{address: "%s", routes: [{proxy: app}]}]
upstreams: {app: {servers: "https://%s", tls: {verify: false}}}
`, address, origin)
	wantBody(t, host, address, "hello")
}
