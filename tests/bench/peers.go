package main

import (
	"crypto/tls"
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// site is what a proxy is asked to serve.
type site struct {
	origin      string
	certificate *rig.Certificate // nil for plain HTTP
	http2       bool             // whether the peers offer it, as Cutwater always does
	upgrades    bool             // whether nginx passes them on, as the others always do
}

func newSite(l *lab, origin string, secure bool) site {
	if !secure {
		return site{origin: origin}
	}
	return site{origin: origin, certificate: new(rig.NewCertificate(l))}
}

// client holds every proxy to the same cipher.
func (s site) client() *tls.Config {
	if s.certificate == nil {
		return nil
	}
	settings := s.certificate.Client()
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if state.CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
			return fmt.Errorf("the server chose %s", tls.CipherSuiteName(state.CipherSuite))
		}
		return nil
	}
	return settings
}

// proxy starts a reverse proxy with one worker, on the contenders' CPU.
type proxy struct {
	name  string
	start func(l *lab, address string, s site) *rig.Process
}

var (
	cutwaterProxy = proxy{"Cutwater", startCutwater}
	proxies       = []proxy{cutwaterProxy, {"nginx", startNginx}, {"HAProxy", startHAProxy}}
)

// eachProxy makes a contender of every proxy.
func eachProxy(prepare func(proxy) func(*lab) float64) (contenders []contender) {
	for _, p := range proxies {
		contenders = append(contenders, contender{p.name, prepare(p)})
	}
	return contenders
}

func startCutwater(l *lab, address string, s site) *rig.Process {
	secure := ""
	if s.certificate != nil {
		secure = "tls: " + s.certificate.YAML()
	}
	return runCutwater(l, fmt.Sprintf(`{address: "%s", routes: [{proxy: "http://%s"}], %s}`, address, s.origin, secure))
}

func runCutwater(l *lab, listener string) *rig.Process {
	daemon := l.pinned(rig.Loopback(l)).Cutwater("engine: {driver: %s}\nmetrics: %q\nlisteners: [%s]\n", l.driver, rig.FreeAddress(), listener).Daemon
	record(l, daemon)
	return daemon
}

func startNginx(l *lab, address string, s site) *rig.Process {
	listen := "listen " + address + " backlog=4096"
	if s.http2 {
		listen += " http2"
	}
	settings := listen + ";"
	if c := s.certificate; c != nil {
		settings = fmt.Sprintf(`%s ssl; ssl_certificate %s; ssl_certificate_key %s;
			ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;`, listen, c.CertFile, c.KeyFile)
	}
	headers := `proxy_set_header Connection "";`
	if s.upgrades {
		headers = `proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade; proxy_read_timeout 1h;`
	}
	return l.pinned(rig.Loopback(l)).Nginx(address, fmt.Sprintf(`
	upstream origin { server %s; keepalive 1024; keepalive_requests 1000000000; }
	server {
		%s
		keepalive_requests 1000000000;
		location / { proxy_pass http://origin; proxy_http_version 1.1; %s }
	}`, s.origin, settings, headers))
}

func startHAProxy(l *lab, address string, s site) *rig.Process {
	bind := address
	if s.certificate != nil {
		bind += " ssl crt " + s.certificate.CertFile + " ciphersuites TLS_AES_128_GCM_SHA256"
	}
	if s.http2 {
		bind += " alpn h2"
	}
	// It wants two descriptors for each connection, though an idle one takes only one.
	return runHAProxy(l, address, fmt.Sprintf(`
global
	nbthread 1
	maxconn 16000
	no strict-limits
listen proxy
	mode http
	bind %s
	option forwardfor
	http-reuse always
	timeout connect 5s
	timeout client 75s
	timeout server 60s
	timeout tunnel 1h
	server origin %s
`, bind, s.origin))
}

func runHAProxy(l *lab, address, configuration string) *rig.Process {
	file := rig.WriteFile(l, rig.TempDir(l), "haproxy.cfg", configuration)
	return l.pinned(rig.Loopback(l)).StartServer(address, rig.Program(l, "haproxy"), "-db", "-f", file)
}

// startH2O serves only sites with a certificate.
func startH2O(l *lab, address string, s site) *rig.Process {
	listen := netip.MustParseAddrPort(address)
	file := rig.WriteFile(l, rig.TempDir(l), "h2o.conf", fmt.Sprintf(`
num-threads: 1
max-connections: 16000
listen:
  host: %s
  port: %d
  ssl: {certificate-file: %s, key-file: %s, ocsp-update-interval: 0}
hosts:
  default:
    paths:
      /: {proxy.reverse.url: "http://%s/", proxy.timeout.keepalive: 60000}
`, listen.Addr(), listen.Port(), s.certificate.CertFile, s.certificate.KeyFile, s.origin))
	return l.pinned(rig.Loopback(l)).StartServer(address, rig.Program(l, "h2o"), "--conf", file)
}
