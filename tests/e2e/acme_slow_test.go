//go:build slow

package e2e_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The ports at which Pebble validates, and its own. All are on the loopback of a private namespace.
const (
	validatedHTTP = "127.0.0.1:80"
	validatedTLS  = "127.0.0.1:443"
	unvalidated   = "127.0.0.1:8443"
	pebbleACME    = "127.0.0.1:14000"
	pebbleAdmin   = "127.0.0.1:15000"
	pebbleDNS     = "127.0.0.1:8053"
)

// pebble is an issuer for which every name is 127.0.0.1.
type pebble struct {
	*rig.Process
	host  rig.Host
	yaml  string // the value of an acme key
	roots *x509.CertPool
	admin *http.Client
}

func goTool(t *testing.T, name string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", "tool", "-n", name)
	command.Stderr = os.Stderr
	path, err := command.Output()
	must.Succeed(t, err)
	return strings.TrimSpace(string(path))
}

func startPebble(t *testing.T, validitySeconds int) *pebble {
	t.Helper()
	host := rig.Inside(t, testhost.NewHost(t))
	own, trusting := loopbackCertificate(t)
	host.StartServer(pebbleDNS, goTool(t, "pebble-challtestsrv"), "-dnsserver", pebbleDNS, "-management", "127.0.0.1:8055",
		"-defaultIPv4", "127.0.0.1", "-defaultIPv6=", "-http01=", "-https01=", "-tlsalpn01=", "-doh=")
	settings := rig.WriteFile(t, rig.TempDir(t), "pebble.json", fmt.Sprintf(`{"pebble": {
		"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q, "keyAlgorithm": "ecdsa",
		"httpPort": 80, "tlsPort": 443, "retryAfter": {"authz": 1, "order": 1}, "profiles": {"default": {"validityPeriod": %d}}}}`,
		pebbleACME, pebbleAdmin, own.CertFile, own.KeyFile, validitySeconds))
	p := &pebble{
		Process: host.StartServer(pebbleACME, "env", "PEBBLE_VA_NOSLEEP=1", goTool(t, "pebble"), "-config", settings, "-dnsserver", pebbleDNS),
		host:    host,
		yaml:    fmt.Sprintf(`{email: ops@app.test, directory: "https://%s/dir", ca: %s}`, pebbleACME, own.CertFile),
		roots:   x509.NewCertPool(),
	}
	p.admin = &http.Client{Transport: &http.Transport{
		TLSClientConfig: trusting, DisableKeepAlives: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return host.Dial(address, rig.Patience) },
	}}
	must.Eventually(t, "Pebble's root", func() bool {
		reply, err := p.admin.Get("https://" + pebbleAdmin + "/roots/0")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		root, _ := io.ReadAll(reply.Body)
		return p.roots.AppendCertsFromPEM(root)
	})
	return p
}

// served returns the serial number of the listener's certificate if Pebble issued it, and otherwise "".
func (p *pebble) served(address string) string {
	conn, err := p.host.Dial(address, rig.Patience)
	if err != nil {
		return ""
	}
	defer conn.Close()
	session := tls.Client(conn, &tls.Config{RootCAs: p.roots, ServerName: rig.ServerName})
	if session.Handshake() != nil {
		return ""
	}
	return session.ConnectionState().PeerCertificates[0].SerialNumber.String()
}

func (p *pebble) awaitOther(t *testing.T, address, than string) (serial string) {
	t.Helper()
	must.Eventually(t, "a new certificate from Pebble", func() bool {
		serial = p.served(address)
		return serial != "" && serial != than
	})
	return serial
}

// certified takes a listener's address and the value of its tls key.
const certified = `
  - address: "%s"
    tls: %s
    routes: [{host: app.test, respond: {status: 200, body: hello}}]
`

const refusingAll = `
  - address: "` + validatedHTTP + `"
    routes: [{respond: {status: 403}}]
`

func TestSlowACMEByHTTPChallengeOutlivesReloadUpgradeRestartAndUser(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	listeners := "listeners:" + refusingAll + fmt.Sprintf(certified, unvalidated, "{acme: "+issuer.yaml+"}")
	appliance := issuer.host.Cutwater("%s", listeners)
	serial := issuer.awaitOther(t, unvalidated, "")
	if shown := certificatesOf(appliance); len(shown) != 1 || shown[0].Source != "acme" || shown[0].Expires == nil {
		t.Errorf("status shows %+v", shown)
	}
	wantSame := func(after string) {
		t.Helper()
		if got := issuer.served(unvalidated); got != serial {
			t.Fatalf("after %s the serial number is %q, want %s", after, got, serial)
		}
	}
	appliance.Do("reload")
	wantSame("a reload")
	stop := repeat(t, func() error {
		if got := issuer.served(unvalidated); got != serial {
			return fmt.Errorf("during an upgrade the serial number is %q, want %s", got, serial)
		}
		return nil
	})
	appliance.Do("upgrade")
	awaitOneEngine(t, appliance)
	stop()
	if issued := strings.Count(issuer.Stop(syscall.SIGKILL).Stdout, "Issued certificate"); issued != 1 {
		t.Errorf("Pebble issued %d certificates, want 1", issued)
	}

	appliance.Daemon.Stop(syscall.SIGTERM)
	must.Succeed(t, os.Chmod(appliance.StateDir, 0o700))
	appliance.Configure("engine: {user: daemon}\n%s", listeners)
	appliance.Start()
	wantSame("a restart as another user")
	if warning := warningsCoded(appliance, "acme_failed"); warning != "" {
		t.Error(warning)
	}
}

func TestSlowACMEByALPNChallengeWhereClientCertificatesAreMandatoryAndUnknownNamesRefused(t *testing.T) {
	t.Parallel()
	issuer, clients := startPebble(t, ninetyDays), rig.NewCertificate(t)
	issuer.host.Cutwater("listeners:"+certified, validatedTLS, fmt.Sprintf("{acme: %s, client_ca: %s, unknown_names: refuse}", issuer.yaml, clients.CertFile))
	issuer.awaitOther(t, validatedTLS, "")

	settings := &tls.Config{RootCAs: issuer.roots, ServerName: rig.ServerName}
	if greets(issuer.host, validatedTLS, settings) {
		t.Error("a client without a certificate is served")
	}
	pair, err := tls.LoadX509KeyPair(clients.CertFile, clients.KeyFile)
	must.Succeed(t, err)
	settings.Certificates = []tls.Certificate{pair}
	if !greets(issuer.host, validatedTLS, settings) {
		t.Error("a client with a certificate is refused")
	}
}

func TestSlowACMEByALPNChallengeOnATCPListener(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	issuer.host.Cutwater(`
listeners:
  - {address: "%s", protocol: tcp, tls: {acme: %s}, routes: [{sni: app.test, proxy: "tcp://%s"}]}
  - {address: "%[3]s", routes: [{respond: {status: 200, body: hello}}]}
`, validatedTLS, issuer.yaml, unvalidated)
	issuer.awaitOther(t, validatedTLS, "")
	if !greets(issuer.host, validatedTLS, &tls.Config{RootCAs: issuer.roots, ServerName: rig.ServerName}) {
		t.Error("the server behind the listener is not reached")
	}
}

func TestSlowACMERenewsAndKeepsTheOldCertificateWhenTheIssuerIsDown(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, 18)
	appliance := issuer.host.Cutwater("listeners:"+refusingAll+certified, validatedTLS, "{acme: "+issuer.yaml+"}")
	issuer.awaitOther(t, validatedTLS, "")
	appliance.Do("upgrade") // so it is a later engine that renews
	awaitOneEngine(t, appliance)
	renewed := issuer.awaitOther(t, validatedTLS, issuer.awaitOther(t, validatedTLS, ""))
	issuer.Stop(syscall.SIGKILL)
	must.Eventually(t, "a warning", func() bool { return strings.Contains(warningsCoded(appliance, "acme_failed"), "the old one serves") })
	must.Eventually(t, "a warning of its end", func() bool { return warningsCoded(appliance, "certificate_expired") != "" })

	conn, err := issuer.host.Dial(validatedTLS, rig.Patience)
	must.Succeed(t, err)
	defer conn.Close()
	session := tls.Client(conn, &tls.Config{ServerName: rig.ServerName, InsecureSkipVerify: true}) // it has expired by now
	must.Succeed(t, session.Handshake())
	if got := session.ConnectionState().PeerCertificates[0].SerialNumber.String(); got != renewed {
		t.Errorf("the serial number is %s, want %s", got, renewed)
	}
}

func TestSlowACMEReplacesADamagedCertificate(t *testing.T) {
	t.Parallel()
	issuer := startPebble(t, ninetyDays)
	appliance := issuer.host.Cutwater("listeners:"+refusingAll+certified, validatedTLS, "{acme: "+issuer.yaml+"}")
	first := issuer.awaitOther(t, validatedTLS, "")
	appliance.Daemon.Stop(syscall.SIGTERM)
	keys, _ := filepath.Glob(filepath.Join(appliance.StateDir, "acme-v1/certificates/*/app.test/app.test.key"))
	if len(keys) != 1 {
		t.Fatalf("want one stored key, got %v", keys)
	}
	must.Succeed(t, os.Truncate(keys[0], 10))
	appliance.Start()
	issuer.awaitOther(t, validatedTLS, first)
}
