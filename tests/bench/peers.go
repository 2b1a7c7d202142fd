package main

import (
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// proxy starts a reverse proxy on the contenders' CPU.
type proxy struct {
	name  string
	start func(l *lab, address string, s site) *rig.Process
}

var (
	cutwaterProxy = proxy{"Cutwater", startCutwater}
	nginxProxy    = proxy{"nginx", startNginx}
	proxies       = []proxy{cutwaterProxy, nginxProxy, {"HAProxy", startHAProxy}}
)

// A trial starts what one proxy needs for a whole row, and returns the measure of a slice.
type trial func(*lab, proxy, site) func(*lab) float64

// compare puts proxies to a trial on one site: the usual three, unless some are named.
func compare(newSite func(*lab) site, serve trial, named ...proxy) func(*lab) []contender {
	if named == nil {
		named = proxies
	}
	return func(l *lab) (contenders []contender) {
		s := newSite(l)
		for _, p := range named {
			contenders = append(contenders, contender{p.name, serve(l, p, s)})
		}
		return contenders
	}
}

func startCutwater(l *lab, address string, s site) *rig.Process {
	return startCutwaterOn(l.driver, l, address, s)
}

func startCutwaterOn(driver string, l *lab, address string, s site) *rig.Process {
	secure, route, log := "", fmt.Sprintf(`proxy: "http://%s"`, s.origin), ""
	if s.certificate != nil {
		secure = "tls: " + s.certificate.YAML()
	}
	if s.root != "" {
		route = fmt.Sprintf("files: {root: %q}", s.root)
	}
	if s.application {
		route = fmt.Sprintf("limit: {requests: 1000000/s}, routes: [%s]", eachRoute("    {path: %s, "+route+"},"))
		log = fmt.Sprintf("access_log: {path: %q}", accessLog(l))
	}
	return launchCutwater(l, s.workerCount(), driver, fmt.Sprintf("listeners: [{address: %q, routes: [{%s}], %s}]\n%s", address, route, secure, log))
}

func accessLog(l *lab) string { return filepath.Join(rig.TempDir(l), "access.log") }

func runCutwater(l *lab, listener string) *rig.Process {
	return launchCutwater(l, 1, l.driver, "listeners: ["+listener+"]")
}

func launchCutwater(l *lab, cpus int, driver, settings string) *rig.Process {
	daemon := l.pinnedTo(cpus, rig.Loopback(l)).Cutwater("engine: {driver: %s}\nmetrics: %q\n%s\n", driver, rig.FreeAddress(), settings).Daemon
	record(l, daemon)
	return daemon
}

func startNginx(l *lab, address string, s site) *rig.Process {
	return startNginxWith("", l, address, s)
}

func startNginxWith(directives string, l *lab, address string, s site) *rig.Process {
	listen := "listen " + address + " backlog=4096"
	if s.http2 {
		listen += " http2"
	}
	if s.workerCount() > 1 {
		listen += " reuseport"
	}
	if c := s.certificate; c != nil {
		listen += fmt.Sprintf(` ssl; ssl_certificate %s; ssl_certificate_key %s;
			ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256`, c.CertFile, c.KeyFile)
	}
	headers := `proxy_set_header Connection "";`
	if s.upgrades {
		headers = `proxy_set_header Connection upgrade; proxy_set_header Upgrade $http_upgrade; proxy_read_timeout 1h;`
	}
	if s.bulky() {
		headers += "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; ssl_buffer_size 64k;"
	} else if s.body != "" {
		headers += "proxy_buffer_size 32k; proxy_buffers 4 32k;"
	}
	if s.bulkyUploads() {
		headers += fmt.Sprintf("client_body_buffer_size %d;", len(s.upload)) // It needs no file.
	}
	locations := "location / { proxy_pass http://origin; }"
	if s.application {
		directives += `limit_req_zone $binary_remote_addr zone=clients:1m rate=1000000r/s;
			limit_req zone=clients burst=1000000 nodelay;`
		locations = eachRoute("location %s { proxy_pass http://origin; }") + fmt.Sprintf("access_log %s combined buffer=64k flush=1s;", accessLog(l))
	}
	if s.root != "" {
		locations = fmt.Sprintf("root %s; sendfile on; tcp_nopush on;", s.root)
	} else {
		directives += fmt.Sprintf("upstream origin { server %s; keepalive 1024; keepalive_requests 1000000000; }", s.origin)
	}
	return l.pinnedTo(s.workerCount(), rig.Loopback(l)).NginxWith(address, fmt.Sprintf("worker_processes %d;", s.workerCount())+rig.NginxHTTP(fmt.Sprintf(`
	%s
	server {
		%s;
		keepalive_requests 1000000000;
		proxy_http_version 1.1; %s
		%s
	}`, directives, listen, headers, locations)))
}

func startHAProxy(l *lab, address string, s site) *rig.Process {
	bind, global, settings := address, "", ""
	if s.certificate != nil {
		bind += " ssl crt " + s.certificate.CertFile + " ciphersuites TLS_AES_128_GCM_SHA256"
	}
	if s.http2 {
		bind += " alpn h2"
	}
	if s.bulky() {
		global, settings = "tune.bufsize 262144\ntune.pipesize 1048576", "option splice-response"
	} else if s.bulkyUploads() {
		global, settings = "tune.bufsize 262144\ntune.pipesize 1048576", "option splice-request"
	} else if s.body != "" {
		global = "tune.bufsize 32768"
	}
	if s.application {
		settings = fmt.Sprintf(`log stdout format raw local0
	option httplog clf
	stick-table type ipv6 size 1k expire 1m store http_req_rate(1s)
	http-request track-sc0 src
	http-request deny deny_status 429 if { sc_http_req_rate(0) gt 1000000 }
	use_backend %%[path,map_beg(%s,missing)]`, rig.WriteFile(l, rig.TempDir(l), "routes.map", eachRoute("%s origin")))
	} else {
		settings += "\ndefault_backend origin"
	}
	// It wants two descriptors for each connection, though an idle one takes only one.
	return runHAProxy(l, s.workerCount(), address, fmt.Sprintf(`
global
	nbthread %d
	maxconn 16000
	no strict-limits
	%s
defaults
	mode http
	option forwardfor
	http-reuse always
	timeout connect 5s
	timeout client 75s
	timeout server 60s
	timeout tunnel 1h
frontend proxy
	bind %s
	%s
backend origin
	server origin %s
`, s.workerCount(), global, bind, settings, s.origin))
}

func runHAProxy(l *lab, cpus int, address, configuration string) *rig.Process {
	file := rig.WriteFile(l, rig.TempDir(l), "haproxy.cfg", configuration)
	return l.pinnedTo(cpus, rig.Loopback(l)).StartServer(address, rig.Program(l, "haproxy"), "-db", "-f", file)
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
