package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// proxy starts a reverse proxy on the contenders' CPUs.
type proxy struct {
	name    string
	start   func(l *lab, address string, s site) *rig.Process
	program string // if it may have several builds
}

var (
	cutwaterProxy = proxy{name: "Cutwater", start: startCutwater}
	nginxProxy    = proxy{"nginx", startNginx, nginx}
	haproxyProxy  = proxy{"HAProxy", startHAProxy, haproxy}
	h2oProxy      = proxy{"h2o", startH2O, h2o}
)

// A trial starts what one proxy needs for a whole row, and returns the measure of a slice.
type trial func(*lab, proxy, site) func(*lab) float64

// compare puts every build of some proxies to a trial on one site: the usual three, unless some are named.
func compare(newSite func(*lab) site, serve trial, named ...proxy) func(*lab) []contender {
	if named == nil {
		named = []proxy{cutwaterProxy, nginxProxy, haproxyProxy}
	}
	return func(l *lab) (contenders []contender) {
		eachBuild(l, newSite(l), named, func(p proxy, s site) {
			contenders = append(contenders, contender{s.build.label(p.name), serve(l, p, s)})
		})
		return contenders
	}
}

// eachBuild gives each build of each proxy its own copy of the site.
func eachBuild(l *lab, s site, proxies []proxy, visit func(proxy, site)) {
	s.workers = cmp.Or(s.workers, l.workers)
	for _, p := range entered(l, proxies) {
		for _, s.build = range l.builds.of(l, p.program) {
			visit(p, s)
		}
	}
}

// entered is Cutwater, which comes first, and its peers unless they are left out.
func entered[Kind any](l *lab, all []Kind) []Kind {
	if l.noPeers {
		return all[:1]
	}
	return all
}

func startCutwater(l *lab, address string, s site) *rig.Process {
	return startCutwaterWith("driver: "+l.driver, l, address, s)
}

// startCutwaterWith takes the keys of the engine's section.
func startCutwaterWith(engine string, l *lab, address string, s site) *rig.Process {
	secure, route, log := "", fmt.Sprintf(`proxy: "http://%s"`, s.origin), ""
	if s.certificate != nil {
		secure = "tls: " + s.certificate.YAML()
	}
	switch {
	case s.php != nil:
		route = fmt.Sprintf("php: {root: %q, server: %q}", s.root, s.php.URL)
	case s.root != "":
		route = fmt.Sprintf("files: {root: %q}", s.root)
	case s.grpc:
		route = fmt.Sprintf(`proxy: "h2c://%s"`, s.origin)
	case s.gzipLevel > 0:
		route += ", compress: true"
	case s.application:
		route = fmt.Sprintf("limit: {requests: 1000000/s}, routes: [%s]", eachRoute("    {path: %s, "+route+"},"))
		log = fmt.Sprintf("access_log: {path: %q}", accessLog(l))
	}
	return launchCutwater(l, s.workerCount(), engine, fmt.Sprintf("listeners: [{address: %q, routes: [{%s}], %s}]\n%s", address, route, secure, log))
}

func accessLog(l *lab) string { return filepath.Join(rig.TempDir(l), "access.log") }

func runCutwater(l *lab, listener string) *rig.Process {
	return launchCutwater(l, 1, "driver: "+l.driver, "listeners: ["+listener+"]")
}

func launchCutwater(l *lab, cpus int, engine, settings string) *rig.Process {
	daemon := l.pinnedTo(cpus, rig.Loopback(l)).Cutwater("engine: {%s}\nmetrics: %q\n%s\n", engine, rig.FreeAddress(), settings).Daemon
	record(l, daemon)
	return daemon
}

func startNginx(l *lab, address string, s site) *rig.Process {
	return startNginxWith("", l, address, s)
}

// nginxVariant is nginx with further directives.
func nginxVariant(name, directives string) proxy {
	return proxy{"nginx " + name, func(l *lab, address string, s site) *rig.Process { return startNginxWith(directives, l, address, s) }, nginx}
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
	switch {
	case s.gzipLevel > 0:
		headers += fmt.Sprintf("proxy_buffer_size 128k; proxy_buffers 4 128k; gzip on; gzip_types text/plain; gzip_buffers 4 32k; gzip_comp_level %d;", s.gzipLevel)
	case s.bulky():
		headers += "proxy_buffering off; proxy_buffer_size 256k; proxy_buffers 4 256k; output_buffers 2 256k; ssl_buffer_size 64k;"
	case s.body != "":
		headers += "proxy_buffer_size 32k; proxy_buffers 4 32k;"
	}
	if s.bulkyUploads() {
		headers += fmt.Sprintf("client_body_buffer_size %d;", len(s.upload)) // It needs no file.
	}
	locations := "location / { proxy_pass http://origin; }"
	if s.grpc {
		locations = "location / { grpc_pass grpc://origin; }"
	}
	if s.application {
		directives += `limit_req_zone $binary_remote_addr zone=clients:1m rate=1000000r/s;
			limit_req zone=clients burst=1000000 nodelay;`
		locations = eachRoute("location %s { proxy_pass http://origin; }") + fmt.Sprintf("access_log %s combined buffer=64k flush=1s;", accessLog(l))
	}
	switch {
	case s.php != nil:
		locations = fmt.Sprintf("root %s; %s", s.root, s.php.NginxLocation())
	case s.root != "":
		locations = fmt.Sprintf("root %s; sendfile on; tcp_nopush on;", s.root)
	default:
		directives += fmt.Sprintf("upstream origin { server %s; keepalive 1024; keepalive_requests 1000000000; }", s.origin)
	}
	return runNginx(l, s.build, s.workerCount(), address, fmt.Sprintf("worker_processes %d;", s.workerCount())+rig.NginxHTTP(fmt.Sprintf(`
	%s
	server {
		%s;
		keepalive_requests 1000000000;
		proxy_http_version 1.1; %s
		%s
	}`, directives, listen, headers, locations)))
}

// runNginx names the workers' group, since some builds assume one that Debian lacks.
func runNginx(l *lab, b build, cpus int, address, directives string) *rig.Process {
	group, err := user.LookupGroupId(strconv.Itoa(rig.Nobody))
	must.Succeed(l, err)
	return l.pinnedTo(cpus, rig.Loopback(l)).WithNginx(b.path).NginxWith(address, directives+"user nobody "+group.Name+";")
}

func startHAProxy(l *lab, address string, s site) *rig.Process {
	bind, origin, global, settings := address, s.origin, "", ""
	if s.certificate != nil {
		bind += " ssl crt " + s.certificate.CertFile + " ciphersuites TLS_AES_128_GCM_SHA256"
	}
	if s.http2 {
		bind += " alpn h2"
	}
	if s.grpc {
		origin += " proto h2"
	}
	switch {
	case s.gzipLevel > 0:
		global, settings = "tune.bufsize 131072", "compression algo gzip"
	case s.bulky():
		global, settings = "tune.bufsize 262144\ntune.pipesize 1048576", "option splice-response"
	case s.bulkyUploads():
		global, settings = "tune.bufsize 262144\ntune.pipesize 1048576", "option splice-request"
	case s.body != "":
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
	return runHAProxy(l, s.build, s.workerCount(), address, fmt.Sprintf(`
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
`, s.workerCount(), global, bind, settings, origin))
}

func runHAProxy(l *lab, b build, cpus int, address, configuration string) *rig.Process {
	file := rig.WriteFile(l, rig.TempDir(l), "haproxy.cfg", configuration)
	return l.pinnedTo(cpus, rig.Loopback(l)).StartServer(address, b.path, "-db", "-f", file)
}

// startH2O serves only sites with a certificate.
func startH2O(l *lab, address string, s site) *rig.Process {
	listen := netip.MustParseAddrPort(address)
	file := rig.WriteFile(l, rig.TempDir(l), "h2o.conf", fmt.Sprintf(`
num-threads: %d
max-connections: 16000
listen:
  host: %s
  port: %d
  ssl: {certificate-file: %s, key-file: %s, ocsp-update-interval: 0}
hosts:
  default:
    paths:
      /: {proxy.reverse.url: "http://%s/", proxy.timeout.keepalive: 60000}
`, s.workerCount(), listen.Addr(), listen.Port(), s.certificate.CertFile, s.certificate.KeyFile, s.origin))
	return l.pinnedTo(s.workerCount(), rig.Loopback(l)).StartServer(address, s.build.path, "--conf", file)
}
