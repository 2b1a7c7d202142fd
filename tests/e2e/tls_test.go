package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/fcgi"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// tlsWith is the value of a listener's tls key, with further keys.
func tlsWith(c rig.Certificate, keys string) string {
	return strings.TrimSuffix(c.YAML(), "}") + ", " + keys + "}"
}

// handshakeOf returns what openssl says of a handshake that offers both versions of HTTP.
func handshakeOf(t *testing.T, address string, options string) string {
	t.Helper()
	commandLine := []string{rig.Program(t, "openssl"), "s_client", "-connect", address, "-alpn", "h2,http/1.1"}
	result := rig.Loopback(t).Run(append(commandLine, strings.Fields(options)...)...)
	return result.Stdout + result.Stderr
}

func TestVersionsAndCiphersAreAsConfiguredAndHTTP2StaysLegal(t *testing.T) {
	t.Parallel()
	const (
		cbc, gcm       = "ECDHE-ECDSA-AES128-SHA", "ECDHE-ECDSA-AES256-GCM-SHA384"
		old            = "-tls1 -cipher ALL:@SECLEVEL=0"
		overH1, overH2 = "ALPN protocol: http/1.1", "ALPN protocol: h2"
	)
	c, text, addresses := rig.NewCertificate(t), "listeners:", map[string]string{}
	for name, keys := range map[string]string{
		"default": "", "legacy": "min_version: 1.0", "newest": "min_version: 1.3",
		"listed": "max_version: 1.2, ciphers: [" + gcm + "]",
		// The certificate's key is not RSA, so the better cipher is of no use.
		"mixed": "ciphers: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, " + cbc + "]",
	} {
		addresses[name] = rig.FreeAddress()
		text += fmt.Sprintf(secured, addresses[name], tlsWith(c, keys))
	}
	rig.Loopback(t).Cutwater("%s", text)
	for _, row := range [][]string{
		{"default", old, "alert protocol version"},
		{"default", "-tls1_2 -cipher " + cbc, "alert handshake failure"},
		{"default", "-tls1_2", overH2},
		{"legacy", old, "Protocol  : TLSv1\n", overH1},
		{"legacy", "-tls1_2 -cipher " + cbc, "Cipher is " + cbc, overH1},
		{"legacy", "-tls1_2", overH2},
		{"newest", "-tls1_2", "alert protocol version"},
		{"listed", "", "TLSv1.2, Cipher is " + gcm, overH2},
		{"listed", "-cipher ECDHE-ECDSA-AES128-GCM-SHA256", "alert handshake failure"},
		{"mixed", "-tls1_2", "Cipher is " + cbc, overH1},
		{"mixed", "", "TLSv1.3", overH2},
	} {
		t.Run(row[0]+" "+row[1], func(t *testing.T) { wantText(t, handshakeOf(t, addresses[row[0]], row[1]), row[2:]...) })
	}
}

func TestUnknownNamesSeeNoCertificate(t *testing.T) {
	t.Parallel()
	host, address, c := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	const text = "listeners:" + secured
	appliance := host.Cutwater(text, address, c.YAML())
	ticketed := &tls.Config{ServerName: "other.test", InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	if !greets(host, address, ticketed) {
		t.Fatal("an unknown name is refused by default")
	}

	appliance.Configure(text, address, tlsWith(c, "unknown_names: refuse"))
	appliance.Do("reload")
	for _, options := range []string{"-noservername", "-servername other.test", "-tls1_2 -servername a." + rig.ServerName} {
		wantText(t, handshakeOf(t, address, options), "unrecognized name", "no peer certificate available")
	}
	if greets(host, address, ticketed) {
		t.Error("a ticket lets an unknown name in")
	}
	wantText(t, handshakeOf(t, address, "-servername "+strings.ToUpper(rig.ServerName)), "BEGIN CERTIFICATE")
}

func TestLongTargetsCrossEveryPairOfProtocolsOnceAReloadAllowsThem(t *testing.T) {
	t.Parallel()
	const limit = 64 << 10
	host, c, plain, secure := rig.Loopback(t), rig.NewCertificate(t), rig.FreeAddress(), rig.FreeAddress()
	tellLength := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.URL.RequestURI())) })
	gateway, fastCGI := host.Listen(rig.FreeAddress()), rig.Protocol{Name: "fastcgi"}
	go fcgi.Serve(gateway, tellLength) //nolint:errcheck // it ends with the test
	routes, upstreams := fmt.Sprintf(`{path: /fastcgi, proxy: "fastcgi://%s"}, `, gateway.Addr()), ""
	for _, p := range rig.Protocols {
		routes += fmt.Sprintf("{path: /%s, proxy: %[1]s}, ", p.Name)
		upstreams += p.Name + ": " + host.ServeOver(p, c, &http.Server{Handler: tellLength}) + ", "
	}
	const text = `
listeners: [{%[1]s address: "%[2]s", routes: [%[5]s]}, {%[1]s address: "%[3]s", tls: %[4]s, routes: [%[5]s]}]
upstreams: {%[6]s}`
	appliance := host.Cutwater(text, "", plain, secure, c.YAML(), routes, upstreams)
	// ask sends a request line or a path of that size, beside nearly the largest header.
	ask := func(from, to rig.Protocol, size, status int) {
		t.Helper()
		if from.Major == 1 {
			size -= len("GET  HTTP/1.1")
		}
		target := "/" + to.Name + "?"
		target += strings.Repeat("a", size-len(target))
		request, err := http.NewRequest(http.MethodGet, from.URL(rig.ServerName, target), nil)
		must.Succeed(t, err)
		request.Header.Set("Padding", strings.Repeat("b", 60<<10))
		reply, err := rig.Whole(from.Connect(t, map[bool]string{false: plain, true: secure}[from.Secure], c).RoundTrip(request))
		if err != nil || reply.Status != status || status == http.StatusOK && reply.Body != fmt.Sprint(size) {
			t.Errorf("%d bytes from %s to %s: got %d %.80q (%v), want %d", size, from.Name, to.Name, reply.Status, reply.Body, err, status)
		}
	}
	for _, from := range rig.Protocols {
		ask(from, rig.HTTP1, 8<<10, http.StatusOK)
		ask(from, rig.HTTP1, 8<<10+1, http.StatusRequestURITooLong)
	}
	appliance.Configure(text, "max_request_line: 64KiB,", plain, secure, c.YAML(), routes, upstreams)
	appliance.Do("reload")
	for _, from := range rig.Protocols {
		ask(from, rig.HTTP1, limit+1, http.StatusRequestURITooLong)
		ask(from, fastCGI, limit-len("REQUEST_URI")-16, http.StatusOK) // a variable must fit into one record
		for _, to := range rig.Protocols {
			ask(from, to, limit, http.StatusOK)
		}
	}
}

// presenting returns the settings of a client that trusts the server, and shows its own certificate whoever asks.
func presenting(t *testing.T, server, own rig.Certificate) *tls.Config {
	pair, err := tls.LoadX509KeyPair(own.CertFile, own.KeyFile)
	must.Succeed(t, err)
	settings := server.Client()
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	return settings
}

func TestOptionalClientCertificatesSurviveResumptionButNoChangeOfRules(t *testing.T) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		t.Run(tls.VersionName(version), func(t *testing.T) {
			t.Parallel()
			host, address, log := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
			server, member, stranger := rig.NewCertificate(t), rig.NewCertificate(t), rig.NewCertificate(t)
			asMember, asStranger, asNobody := presenting(t, server, member), presenting(t, server, stranger), server.Client()
			for _, settings := range []*tls.Config{asMember, asStranger, asNobody} {
				settings.MaxVersion, settings.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
			}
			const text = `
access_log: {path: %s, format: json}
listeners: [{address: "%s", tls: %s, routes: [{respond: {template: "{protocol} [{client_cert.subject}]"}}]}]`
			appliance := host.Cutwater(text, log, address, server.YAML())
			reload := func(keys string) {
				appliance.Configure(text, log, address, tlsWith(server, keys))
				appliance.Do("reload")
			}
			want := func(settings *tls.Config, want string) {
				t.Helper()
				transport := &http.Transport{TLSClientConfig: settings.Clone(), ForceAttemptHTTP2: true}
				defer transport.CloseIdleConnections()
				response, err := (&http.Client{Transport: transport, Timeout: rig.Patience}).Get("https://" + address)
				got := "refused"
				if reply, err := rig.Whole(response, err); err == nil {
					got = fmt.Sprint(reply.Body, " resumed: ", response.TLS.DidResume)
				}
				if got != want {
					t.Errorf("got %q (%v), want %q", got, err, want)
				}
			}
			want(asMember, "HTTP/2.0 [] resumed: false")

			reload("client_auth: optional, client_ca: " + member.CertFile)
			for _, resumed := range []string{"false", "true"} {
				want(asMember, "HTTP/2.0 [CN=app.test] resumed: "+resumed)
				want(asNobody, "HTTP/2.0 [] resumed: "+resumed)
				want(asStranger, "refused")
			}
			if lines := strings.Join(awaitLines(t, log, 5), ""); strings.Count(lines, `"client_cert":"CN=app.test"`) != 2 {
				t.Errorf("want the subject twice in\n%s", lines)
			}
			curl := []string{rig.Program(t, "curl"), "-sk", "--cert", member.CertFile, "--key", member.KeyFile, "https://" + address}
			wantText(t, host.Run(curl...).Stdout, "[CN=app.test]")

			reload("client_auth: optional, client_ca: " + stranger.CertFile)
			want(asMember, "refused")
			want(asNobody, "HTTP/2.0 [] resumed: false")
			reload("client_ca: " + stranger.CertFile)
			want(asNobody, "refused")
			want(asStranger, "HTTP/2.0 [CN=app.test] resumed: false")
		})
	}
}
