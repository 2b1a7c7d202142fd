package main

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// site is what a proxy is asked to serve. The zero value of a field is the plain case.
type site struct {
	origin      string
	root        string   // a folder to serve in place of an origin
	php         *rig.PHP // runs the root's script
	body        string   // of every reply, if not smallBody
	upload      []byte   // the body of every request, which is then a POST
	certificate *rig.Certificate
	http2       bool  // whether the peers offer it, as Cutwater always does
	upgrades    bool  // whether nginx passes them on, as the others always do
	application bool  // whether it has applicationRoutes routes, a limit, an access log and browsers
	grpc        bool  // whether the origin is a gRPC server
	gzipLevel   int   // nginx's, if replies are to be compressed
	workers     int   // the proxy's, and its CPUs; compare fills it in
	build       build // of the peer; compare fills it in
}

const (
	applicationRoutes = 100
	fileName          = "file.txt"
)

func smallSite(l *lab) site { return site{origin: smallOrigin(l)} }

// fileSite is a folder with one file.
func fileSite(l *lab, body string) site {
	s := site{root: rig.TempDir(l), body: body}
	rig.WriteFile(l, s.root, fileName, body)
	return s
}

// pageSite has an nginx answer everything with one file.
func pageSite(l *lab, body string) site {
	origin := rig.FreeAddress()
	rig.Loopback(l).NginxWith(origin, originSettings(origin, fmt.Sprintf(
		"root %s; sendfile on; tcp_nopush on; open_file_cache max=16; rewrite ^ /%s break;", fileSite(l, body).root, fileName)))
	return site{origin: origin, body: body}
}

func randomText(size int) string { return hex.EncodeToString(randomBytes(size / 2)) }

func randomBytes(size int) []byte {
	random := make([]byte, size)
	_, _ = rand.Read(random) // It never fails.
	return random
}

func secured(newSite func(*lab) site) func(*lab) site {
	return func(l *lab) site {
		s := newSite(l)
		s.certificate = new(rig.NewCertificate(l))
		return s
	}
}

func (s site) workerCount() int { return cmp.Or(s.workers, 1) }

// overHTTP2 has the peers offer HTTP/2, over TLS.
func overHTTP2(newSite func(*lab) site) func(*lab) site {
	return func(l *lab) site {
		s := secured(newSite)(l)
		s.http2 = true
		return s
	}
}

// bulky reports whether the peers do better with settings for large bodies.
func (s site) bulky() bool { return len(s.body) > 64<<10 }

// bulkyUploads is bulky for requests.
func (s site) bulkyUploads() bool { return len(s.upload) > 64<<10 }

// eachRoute joins the format's lines for every route of an application.
func eachRoute(format string) string {
	var lines strings.Builder
	for i := range applicationRoutes {
		fmt.Fprintf(&lines, format+"\n", routePath(i))
	}
	return lines.String()
}

func routePath(i int) string { return fmt.Sprintf("/part%02d/", i%applicationRoutes) }

func browserTarget(i int) string { return routePath(i) + "items/1234?page=2" }

// browserFields are 15, with Host.
var browserFields = strings.ReplaceAll(`User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36
Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8
Accept-Language: en-GB,en;q=0.9
Accept-Encoding: gzip, deflate, br, zstd
Referer: https://app.test/part00/index.html
Connection: keep-alive
Sec-Ch-Ua: "Chromium";v="140", "Not=A?Brand";v="24"
Sec-Ch-Ua-Mobile: ?0
Sec-Ch-Ua-Platform: "Linux"
Sec-Fetch-Dest: document
Sec-Fetch-Mode: navigate
Sec-Fetch-Site: same-origin
Upgrade-Insecure-Requests: 1
Cookie: `+strings.Repeat("name=0123456789abcdefghijklmno; ", 31)+`last=0123456789abcdefghijklmnopq
`, "\n", "\r\n")

// newClient makes a site's client of that number.
func (s site) newClient(conn *rig.Conn, number int) client {
	request := rig.Request("/")
	if s.application {
		request = strings.TrimSuffix(rig.Request(browserTarget(number)), "\r\n") + browserFields + "\r\n"
	} else if s.php != nil {
		request = rig.Request("/" + scriptName + "?page=2")
	} else if s.root != "" {
		request = rig.Request("/" + fileName)
	} else if s.upload != nil {
		request = fmt.Sprintf("POST / HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", rig.ServerName, len(s.upload), s.upload)
	}
	if s.body != "" {
		conn.Reader = bufio.NewReaderSize(conn.Conn, min(2*len(s.body), 128<<10))
	}
	return client{conn, []byte(request), cmp.Or(s.body, smallBody)}
}

// client holds every proxy to the same cipher and key exchange. It resumes no session.
func (s site) client() *tls.Config {
	if s.certificate == nil {
		return nil
	}
	settings := s.certificate.Client()
	settings.CurvePreferences = []tls.CurveID{tls.X25519}
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if state.CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
			return fmt.Errorf("the server chose %s", tls.CipherSuiteName(state.CipherSuite))
		}
		return nil
	}
	return settings
}
