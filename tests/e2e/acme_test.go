package e2e_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// A limitedIssuer opens accounts, and refuses every order for an hour.
type limitedIssuer struct {
	address, roots   string
	accounts, orders atomic.Int64
}

// loopbackCertificate writes net/http's test certificate, which is valid for 127.0.0.1.
func loopbackCertificate(t *testing.T) (rig.Certificate, *tls.Config) {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must.Succeed(t, err)
	write := func(kind string, content []byte) string {
		return rig.WriteFile(t, rig.TempDir(t), "own.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})))
	}
	files := rig.Certificate{CertFile: write("CERTIFICATE", server.Certificate().Raw), KeyFile: write("PRIVATE KEY", key)}
	return files, server.Client().Transport.(*http.Transport).TLSClientConfig
}

func startLimitedIssuer(t *testing.T, host rig.Host) *limitedIssuer {
	t.Helper()
	own, _ := loopbackCertificate(t)
	pair, err := tls.LoadX509KeyPair(own.CertFile, own.KeyFile)
	must.Succeed(t, err)
	listener := host.Listen("127.0.0.1:0") // which the certificate names
	issuer := &limitedIssuer{address: listener.Addr().String(), roots: own.CertFile}
	server := &http.Server{Handler: issuer}
	go server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}})) //nolint:errcheck // it ends with the test
	t.Cleanup(func() { server.Close() })
	return issuer
}

func (i *limitedIssuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Replay-Nonce", "nonce")
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/directory":
		fmt.Fprintf(w, `{"newNonce": "https://%s/nonce", "newAccount": "https://%[1]s/account", "newOrder": "https://%[1]s/order"}`, r.Host)
	case "/account":
		i.accounts.Add(1)
		w.Header().Set("Location", "https://"+r.Host+"/account/1")
		fmt.Fprint(w, `{"status": "valid"}`)
	case "/order":
		i.orders.Add(1)
		w.Header().Set("Content-Type", "application/problem+json")
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many new orders (300) from this account"}`)
	}
}

// configuration names the issuer as authority, and hosts is the value of a route's host key.
func (i *limitedIssuer) configuration(authority, hosts string) string {
	return fmt.Sprintf(`
listeners:
  - address: "%s"
    tls: {acme: {directory: "https://%s/directory", ca: %s}}
    routes: [{host: %s, respond: {status: 200}}]
`, rig.FreeAddress(), authority, i.roots, hosts)
}

func awaitWarningText(t *testing.T, appliance *rig.Appliance, code, text string) {
	t.Helper()
	must.Eventually(t, code+" with "+text, func() bool { return strings.Contains(warningsCoded(appliance, code), text) })
}

func killEngineAndAwaitTheNext(t *testing.T, appliance *rig.Appliance) {
	t.Helper()
	killed := appliance.Status().Engine.PID
	must.Succeed(t, syscall.Kill(killed, syscall.SIGKILL))
	must.Eventually(t, "a new engine", func() bool { return appliance.Try("status").Status == 0 && appliance.Status().Engine.PID != killed })
}

func TestACMERetryAfterOutlastsEveryKindOfRestartAndYieldsToRenew(t *testing.T) {
	t.Parallel()
	host := rig.Loopback(t)
	issuer := startLimitedIssuer(t, host)
	appliance := host.Cutwater("%s", issuer.configuration(issuer.address, "app.test"))
	awaitWarningText(t, appliance, "acme_failed", "too many new orders")
	appliance.Configure("%s", issuer.configuration(issuer.address, "[app.test, new.test]"))
	wantWaiting := func(after string) {
		t.Helper()
		awaitWarningText(t, appliance, "acme_waiting", "new.test")
		awaitWarningText(t, appliance, "acme_failed", "too many new orders")
		for _, shown := range certificatesOf(appliance) {
			if wait := time.Until(shown.NextAttempt); wait < 55*time.Minute || wait > time.Hour || issuer.orders.Load() != 1 {
				t.Fatalf("after %s and %d orders, status shows %+v", after, issuer.orders.Load(), shown)
			}
		}
	}
	appliance.Do("reload")
	wantWaiting("a reload")
	appliance.Do("upgrade")
	wantWaiting("an upgrade")
	killEngineAndAwaitTheNext(t, appliance)
	wantWaiting("a crash")

	must.Succeed(t, os.Rename(appliance.StateDir, appliance.StateDir+".lost"))
	must.Eventually(t, "the folder to be written again", func() bool {
		written, _ := filepath.Glob(filepath.Join(appliance.StateDir, "acme-v1/accounts/*/*"))
		return len(written) == 2 && warningsCoded(appliance, "acme_storage") == ""
	})
	appliance.Daemon.Stop(syscall.SIGTERM)
	appliance.Start()
	wantWaiting("a lost folder and a restart")

	next := certificatesOf(appliance)[0].NextAttempt.Local().Format(time.RFC3339)
	wantText(t, appliance.Do("status").Stdout, next)
	wantText(t, appliance.Do("certificates").Stdout, "new.test", "not issued yet", next, "too many new orders")
	wantFailure(t, appliance.Try("certificates", "renew", "other.test"), 1, `no certificate for "other.test"`)
	wantFailure(t, appliance.Try("certificates", "renew", "new.test"), 1, "too many new orders")
	if orders, accounts := issuer.orders.Load(), issuer.accounts.Load(); orders != 2 || accounts != 1 {
		t.Errorf("the issuer saw %d orders and %d accounts, want 2 and 1", orders, accounts)
	}
}

func TestACMEServesAStoredCertificateAlsoToUnknownNamesWhileAnEarlierHostHasNone(t *testing.T) {
	t.Parallel()
	host, stored := rig.Loopback(t), rig.NewCertificate(t)
	issuer, appliance := startLimitedIssuer(t, host), host.Install()
	folder := filepath.Join(appliance.StateDir, "acme-v1/certificates", strings.Replace(issuer.address, ":", "-", 1)+"-directory/app.test")
	must.Succeed(t, os.MkdirAll(folder, 0o700))
	overwrite(t, folder+"/app.test.crt", stored.CertFile)
	overwrite(t, folder+"/app.test.key", stored.KeyFile)
	rig.WriteFile(t, folder, "app.test.json", `{"sans": ["app.test"]}`)
	appliance.Configure("%s", issuer.configuration(issuer.address, "[a.test, app.test]"))
	appliance.Start()
	for _, settings := range []*tls.Config{stored.Client(), {ServerName: "unknown.test", InsecureSkipVerify: true}} {
		_, err := host.Connect(appliance.Status().Listeners[0].Address, settings).Get("/")
		must.Succeed(t, err)
	}

	appliance.Configure("%s", strings.Replace(issuer.configuration(issuer.address, "[a.test, app.test]"), "tls: {", "tls: {unknown_names: refuse, ", 1))
	appliance.Do("reload")
	for name, want := range map[string]string{"app.test": "BEGIN CERTIFICATE", "a.test": "unrecognized name", "unknown.test": "unrecognized name"} {
		wantText(t, handshakeOf(t, appliance.Status().Listeners[0].Address, "-servername "+name), want)
	}
}

func TestACMEFolderThatCannotBeOpenedStopsNoStartAndLosesNoWait(t *testing.T) {
	t.Parallel()
	host := rig.Loopback(t)
	issuer, appliance := startLimitedIssuer(t, host), host.Install()
	must.Succeed(t, os.Mkdir(appliance.StateDir, 0o711))
	obstacle := rig.WriteFile(t, appliance.StateDir, "acme-v1", "")
	appliance.Configure("%s", issuer.configuration(issuer.address, "app.test"))
	for range 2 {
		appliance.Start()
		awaitWarningText(t, appliance, "acme_storage", obstacle)
		awaitWarningText(t, appliance, "acme_failed", "too many new orders")
		appliance.Do("reload")
		appliance.Daemon.Stop(syscall.SIGTERM)
	}
	appliance.Start()
	awaitWarningText(t, appliance, "acme_storage", obstacle)
	must.Succeed(t, os.Remove(obstacle))
	must.Eventually(t, "the folder to be written", func() bool { return warningsCoded(appliance, "acme_storage") == "" })
	if keys, _ := filepath.Glob(obstacle + "/accounts/*/account.key"); len(keys) != 1 || issuer.orders.Load() != 1 {
		t.Errorf("after %d orders the keys are %v, want one of each", issuer.orders.Load(), keys)
	}
}

func TestACMEGoesThroughTheProxyOfTheEnvironmentAndKeepsItsPassword(t *testing.T) {
	t.Parallel()
	// Go uses no proxy for loopback, so the issuer needs a name. In a namespace of its own, that leads nowhere.
	const authority, password = "example.com", "s3cret-word"
	host := rig.Inside(t, testhost.NewHost(t))
	issuer := startLimitedIssuer(t, host)
	var asked atomic.Int64
	proxy := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		if r.Host != authority+":443" || r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("ops:"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if server, err := host.Dial(issuer.address, rig.Patience); err == nil {
			tunnelTo(server, w)
		}
	})
	for _, c := range []struct{ user, exempt, warning string }{
		{"ops", "", "too many new orders"}, {"stranger", "", "Proxy Authentication Required"}, {"ops", authority, "lookup " + authority},
	} {
		asked.Store(0)
		appliance := host.Install()
		appliance.Configure("%s", issuer.configuration(authority, "app.test"))
		environment := host.Under("env", fmt.Sprintf("HTTPS_PROXY=http://%s:%s@%s", c.user, password, proxy), "NO_PROXY="+c.exempt, "no_proxy=")
		appliance.Daemon = environment.Start(appliance.CommandLine("run", "-c", appliance.ConfigFile, "--log-level", "debug")...)
		appliance.Do("status", "--wait", "30s")
		awaitWarningText(t, appliance, "acme_failed", c.warning)
		if shown := appliance.Do("status").Stdout + appliance.Daemon.Stop(syscall.SIGTERM).Stderr; strings.Contains(shown, password) {
			t.Errorf("the password is in %s", shown)
		}
		if used := asked.Load() > 0; used != (c.exempt == "") {
			t.Errorf("with NO_PROXY=%q the proxy got %d requests", c.exempt, asked.Load())
		}
	}
}

func tunnelTo(server net.Conn, w http.ResponseWriter) {
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go io.Copy(client, server) //nolint:errcheck // either end may hang up
	_, _ = io.Copy(server, client)
}
