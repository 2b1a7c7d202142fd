package e2e_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestTemplatesLogWhatNginxLogs(t *testing.T) {
	t.Parallel()
	const (
		ourFormat = `{client} {user} [{time_local}] {time_iso8601} "{request}" {method} {scheme} {host} {uri} "{current_path}" {query} {query.q} {protocol} ` +
			`{status} {bytes_sent} "{header.X-A}" "{user_agent}" {cookie.id} "{response_header.X-B}" {response_header.Content-Length} {upstream_status} ` +
			`{tls_version} {sni} {client_cert.verified} "{client_cert.subject}" "{client_cert.issuer}" {client_cert.serial} {client_cert.fingerprint} {client_cert.pem}`
		theirFormat = `$remote_addr $remote_user [$time_local] $time_iso8601 "$request" $request_method $scheme $host $request_uri "$uri" $args $arg_q $server_protocol ` +
			`$status $body_bytes_sent "$http_x_a" "$http_user_agent" $cookie_id "$sent_http_x_b" $sent_http_content_length $upstream_status ` +
			`$ssl_protocol $ssl_server_name $ssl_client_verify "$ssl_client_s_dn" "$ssl_client_i_dn" $ssl_client_serial $ssl_client_fingerprint $ssl_client_escaped_cert`
	)
	for format, escape := range map[string]string{"combined": "default", "json": "json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			host, dir := rig.Loopback(t).Under("env", "TZ=Asia/Kolkata"), rig.TempDir(t)
			ours, theirs, c, member := rig.FreeAddress(), rig.FreeAddress(), rig.NewCertificate(t), rig.NewCertificate(t)
			host.Cutwater(`
access_log: {path: %s/ours, format: %s, template: '%s'}
listeners: [{address: "%s", tls: %s, routes: [{respond: {body: hello}, response_headers: {set: {X-B: 'b "c"'}}}]}]`,
				dir, format, ourFormat, ours, tlsWith(c, "client_auth: optional, client_ca: "+member.CertFile))
			host.Nginx(theirs, fmt.Sprintf(`log_format own escape=%s '%s'; server { listen %s ssl; access_log %s/theirs own;
ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %s; ssl_verify_client optional; ssl_client_certificate %s; add_header X-B 'b "c"'; return 200 hello; }`,
				escape, theirFormat, theirs, dir, c.CertFile, c.KeyFile, member.CertFile))

			requests := []string{
				"GET / HTTP/1.1\r\nHost: App.Test:8443\r\n\r\n",
				"GET /a%20b/%22?q=\"x\"&r=\\ HTTP/1.1\r\nHost: a\r\nX-A: a \"b\" \\ \xe2\x82\xac\r\nCookie: a=1; id=7\r\nUser-Agent: curl/8 (x)\r\n\r\n",
			}
			for _, address := range []string{ours, theirs} {
				for i, settings := range []*tls.Config{c.Client(), presenting(t, c, member)} {
					must.Succeed(t, check("hello")(host.Connect(address, settings).Exchange(requests[i])))
				}
			}
			clock := regexp.MustCompile(`\d\d/[A-Z][a-z]{2}/\d{4}(:\d\d){3}|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`) // the zones stay
			timeless := func(name string) string {
				return strings.Join(slices.Sorted(strings.Lines(clock.ReplaceAllString(strings.Join(awaitLines(t, dir+name, len(requests)), ""), "TIME"))), "")
			}
			if got, want := timeless("/ours"), timeless("/theirs"); got != want {
				t.Errorf("we wrote\n%s\nand nginx\n%s", got, want)
			}
		})
	}
}

func TestATemplateCoversEveryKindOfLineAndFollowsAReload(t *testing.T) {
	t.Parallel()
	host, path, web, stream := rig.Loopback(t), rig.TempDir(t)+"/log", rig.FreeAddress(), rig.FreeAddress()
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			w.Header().Set("X-B", r.Header.Get("X-A"))
			return
		}
		conn, _, err := http.NewResponseController(w).Hijack()
		if err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\nX-B: switched\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}
	})
	const text = `
access_log: {path: %s, redact: token, template: '%s'}
listeners:
  - {address: "%s", routes: [{rewrite: "/new{path}", request_headers: {set: {X-A: edited}}, proxy: "http://%[5]s"}]}
  - {address: "%[4]s", protocol: tcp, routes: [{proxy: "tcp://%[5]s"}]}`
	appliance := host.Cutwater(text, path, "{protocol} {status} {uri} {current_path} {header.X-A} {response_header.X-B}", web, stream, origin)
	count := 0
	wantLine := func(want string) {
		t.Helper()
		if count++; awaitLines(t, path, count)[count-1] != want+"\n" {
			t.Errorf("got %q, want %q last", awaitLines(t, path, count), want)
		}
	}
	exchange := func(address, request string) *rig.Conn {
		conn := host.Connect(address, nil)
		must.Succeed(t, conn.Send(request))
		_, err := conn.Receive()
		must.Succeed(t, err)
		return conn
	}

	exchange(web, "GET /a?token=s HTTP/1.1\r\nHost: a\r\nX-A: sent\r\n\r\n")
	wantLine("HTTP/1.1 200 /a?token=REDACTED /new/a sent edited")
	exchange(web, "GET / HTTP/1.1\r\nX-A: sent\r\n\r\n")
	wantLine("- 400 - - - -")
	exchange(stream, rig.Request("/")).Close()
	wantLine("TCP 200 - - - -")

	tunnel := exchange(web, "GET /t HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\nX-A: sent\r\nX-C: c\r\n\r\n")
	appliance.Configure(text, path, "{response_header.X-B} {header.X-C} {header.X-A} {status}", web, stream, origin)
	appliance.Do("reload")
	exchange(web, "GET / HTTP/1.1\r\nHost: a\r\nX-C: c\r\n\r\n")
	wantLine("edited c - 200")
	tunnel.Close()
	wantLine("switched - sent 101")
}
