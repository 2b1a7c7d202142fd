package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	// namingScript says which file ran, and with what paths. Only its source has "<?php".
	namingScript = `<?php echo 'ran ', substr(__FILE__, strlen($_SERVER['DOCUMENT_ROOT'])), " as $_SERVER[SCRIPT_NAME] ", $_SERVER['PATH_INFO'] ?? '-';`
	hashOfSecret = "$2y$04$XWnO96jXKcxuliHzL52R2utNh6U347u4Om.PliBXS1yYy9W1Gm80a"
	serverScript = `<?php echo json_encode($_SERVER);`
)

// writeTree returns a folder with these files.
func writeTree(t *testing.T, files map[string]string) (root string) {
	root = rig.TempDir(t)
	for name, text := range files {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		rig.WriteFile(t, root, name, text)
	}
	return root
}

// askRaw sends a target as it is spelled. The rest of the request, if given, must end its head.
func askRaw(t *testing.T, address, methodAndTarget string, rest ...string) rig.Reply {
	t.Helper()
	if rest == nil {
		rest = []string{"Host: app.test\r\n\r\n"}
	}
	conn := rig.Loopback(t).Connect(address, nil)
	defer conn.Close()
	reply, err := conn.Exchange(methodAndTarget + " HTTP/1.1\r\n" + strings.Join(rest, ""))
	must.Succeed(t, err)
	return reply
}

func TestPHPRunsOnlyWhatItShould(t *testing.T) {
	t.Parallel()
	files := map[string]string{"style.css": "css", "docs/index.html": "docs", "empty/note.txt": "note", "upload.jpg": "<?= 'uploaded';"}
	for name := range strings.FieldsSeq(`index.php a.php admin.php blog/index.php private/index.php folder.php/b.php public/index.php public/c.php
		.git/hook.php vendor/lib.php upper.PHP a.php.bak a.php.gz a.phtml a.inc`) {
		files[name] = namingScript
	}
	host, address, root := rig.Loopback(t), rig.FreeAddress(), writeTree(t, files)
	outside := writeTree(t, map[string]string{"x.php": namingScript})
	must.Succeed(t, os.Symlink(outside, filepath.Join(root, "out")))
	must.Succeed(t, os.Symlink(filepath.Join(outside, "x.php"), filepath.Join(root, "link.php")))
	host.Cutwater(`
listeners:
  - address: %q
    routes:
      - {exact_path: /admin.php, respond: {status: 403}}
      - {exact_path: [/private/index.php, /shut/index.php], allow: 198.18.0.1, php: {root: %[2]q, server: fpm}}
      - {path: [/app, /shut], strip_prefix: true, add_prefix: /public, php: {root: %[2]q, server: fpm, fallback: /public/index.php}}
      - {path: /bare, strip_prefix: true, php: {root: %[2]q, server: fpm, fallback: none, index: none}}
      - {path: /other, strip_prefix: true, php: {root: %[2]q, server: fpm, fallback: /gone.php, otherwise: {respond: {body: other}}}}
      - {path: /page, php: {root: %[2]q, server: fpm, fallback: /docs/index.html}}
      - php: {root: %[2]q, server: fpm, hide: vendor}
upstreams: {fpm: {servers: %q}}
`, address, root, host.PHP(2).URL)

	const front = "200 ran /index.php as /index.php -"
	for request, want := range map[string]string{
		"GET /a.php?x=1": "200 ran /a.php as /a.php -", "DELETE /a.php": "200 ran /a.php as /a.php -",
		"GET /a.php/": "200 ran /a.php as /a.php /", "GET /a.php/.b%20c/d.php": "200 ran /a.php as /a.php /.b c/d.php",
		"GET //%61.ph%70": "200 ran /a.php as /a.php -", "GET /a.php/%0a": "200 ran /a.php as /a.php /\n",
		"GET /folder.php/b.php/c": "200 ran /folder.php/b.php as /folder.php/b.php /c",
		"POST /blog/":             "200 ran /blog/index.php as /blog/index.php -", "GET /blog?a": "301 /blog/?a",
		"GET /style.css": "200 css", "POST /style.css": "405", "GET /docs/": "200 docs",

		"GET /": front, "PUT /users/7": front, "GET /empty/": front, "GET /folder.php": front, "GET /missing.php": front,
		"GET /upload.jpg/x.php": front, "GET /upload.jpg%0a.php": front, "GET /upload.jpg%20.php": front, "GET /upload.jpg%00.php": "400",
		"GET /a.php%0a": front, "GET /a.php%20": front, "GET /a.php.": front, "GET /a.php;b": front, "GET /a.php%3f": front, "GET /a.PHP": front,
		"GET /upper.PHP": front, "GET /a.php.bak": front, "POST /a.php.bak": front, "GET /a.php.gz": front, "GET /a.phtml": front, "GET /a.inc": front,
		"GET /.git/hook.php": front, "GET /vendor/lib.php": front, "GET /out/x.php": front, "GET /link.php": front, "GET /blog/%2e%2e/a.php": "400",

		"GET /admin.php/x": "403", "GET /admin.php%2f": "403", "GET /private/": "403", "GET /private/index.php/x": "403", "GET /shut/x": "403",

		"GET /app/c.php/d": "200 ran /public/c.php as /app/c.php /d", "GET /app/x": "200 ran /public/index.php as /app/index.php -",
		"GET /app/": "200 ran /public/index.php as /app/index.php -", "GET /app": "301 /app/",
		"GET /bare/a.php": "200 ran /a.php as /bare/a.php -", "GET /bare/": "404", "GET /bare/upload.jpg/x.php": "404", "GET /bare/a.php.bak": "404",
		"POST /other/x": "200 other", "GET /page/x": "200 docs",
	} {
		reply := askRaw(t, address, request)
		got := fmt.Sprint(reply.Status)
		switch reply.Status {
		case http.StatusOK:
			got += " " + reply.Body
		case http.StatusMovedPermanently:
			got += " " + reply.Header.Get("Location")
		}
		if got != want || strings.Contains(reply.Body, "<?php") {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func serverVariables(t *testing.T, reply rig.Reply) map[string]any {
	t.Helper()
	var variables map[string]any
	if err := json.Unmarshal([]byte(reply.Body), &variables); err != nil {
		t.Fatalf("got %d %q", reply.Status, reply.Body)
	}
	return variables
}

func TestPHPGetsTheVariablesThatNginxGives(t *testing.T) {
	t.Parallel()
	host, ours, theirs := rig.Loopback(t), rig.FreeAddress(), rig.FreeAddress()
	root, fpm := writeTree(t, map[string]string{"index.php": serverScript, "a b/index.php": serverScript}), host.PHP(2)
	host.Cutwater("listeners: [{address: %q, routes: [{php: {root: %q, server: %q}}]}]", ours, root, fpm.URL)
	host.Nginx(theirs, fmt.Sprintf(`server {
		listen %s; server_name app.test; root %s; index index.php;
		location / { try_files $uri $uri/ /index.php$is_args$args; }
		%s
	}`, theirs, root, fpm.NginxLocation()))

	for request, rest := range map[string]string{
		"GET /":                           "\r\n",
		"GET /index.php?":                 "Accept: */*\r\nCookie: a=1; b=2\r\nX-Empty:\r\n\r\n",
		"GET /users/7?a=%20&b[]=+":        "X_User: root\r\nX.User: root\r\nX-User: ann\r\n\r\n",
		"GET /a%20b/":                     "Authorization: Bearer token\r\nRange: bytes=0-1\r\n\r\n",
		"PROPFIND //a%20b/index.php/c%3f": "Depth: 1\r\n\r\n",
		"POST /index.php":                 "Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{}",
		"POST /empty":                     "Content-Length: 0\r\n\r\n",
		"PUT /chunked":                    "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n",
	} {
		got := serverVariables(t, askRaw(t, ours, request, "Host: app.test\r\n", rest))
		want := serverVariables(t, askRaw(t, theirs, request, "Host: app.test\r\n", rest))
		// nginx has these from its way of finding the script and from the framing, and sends REMOTE_USER even if it is empty.
		want["DOCUMENT_URI"] = want["PHP_SELF"]
		if _, chunked := want["HTTP_TRANSFER_ENCODING"]; chunked {
			want["HTTP_CONTENT_LENGTH"] = want["CONTENT_LENGTH"]
		}
		delete(want, "HTTP_TRANSFER_ENCODING")
		delete(want, "REMOTE_USER")
		_, port, _ := strings.Cut(ours, ":")
		maps.Copy(want, map[string]any{
			"SERVER_SOFTWARE": "cutwater", "SERVER_PORT": port, "SERVER_ADDR": strings.TrimSuffix(ours, ":"+port),
			"HTTP_X_FORWARDED_FOR": got["REMOTE_ADDR"], "HTTP_X_REAL_IP": got["REMOTE_ADDR"], "HTTP_X_FORWARDED_PROTO": "http", "HTTP_X_FORWARDED_HOST": "app.test",
			"REMOTE_PORT": got["REMOTE_PORT"], "REQUEST_TIME": got["REQUEST_TIME"], "REQUEST_TIME_FLOAT": got["REQUEST_TIME_FLOAT"],
		})
		wantVariables(t, request, got, want)
		if len(got) != len(want) {
			t.Errorf("%s:\ngot  %v\nwant %v", request, got, want)
		}
	}
}

// wantVariables takes nil for a variable that must be absent.
func wantVariables(t *testing.T, what string, got, want map[string]any) {
	t.Helper()
	for name, value := range want {
		if fmt.Sprint(got[name]) != fmt.Sprint(value) {
			t.Errorf("%s: %s is %#v, want %#v", what, name, got[name], value)
		}
	}
}

func TestPHPIsToldOfTheDerivedClient(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	root := writeTree(t, map[string]string{"index.php": serverScript})
	users := rig.WriteFile(t, rig.TempDir(t), "users", "ann:"+hashOfSecret)
	host.Cutwater(`
trusted_proxies: 127.0.0.0/8
listeners:
  - address: %q
    routes:
      - path: /old
        rewrite: "/index.php/new?from={query.a}"
        basic_auth: %q
        request_headers: {set: {X-Added: yes}, remove: X-Tenant}
        php:
          root: %q
          server: %q
          params: {TENANT: "{header.X-Tenant}", ALL: "{document_root} {script_name} {path_info}", SERVER_SOFTWARE: other, HTTP_ACCEPT: none}
      - php: {root: %[3]q, server: %[4]q}
`, address, users, root, host.PHPAt(rig.FreeAddress(), 2).URL)

	const proxied = "X-Forwarded-For: 2001:db8::7\r\nX-Forwarded-Proto: https\r\n"
	got := serverVariables(t, askRaw(t, address, "GET /old?a=1", "Host: App.Test\r\n", proxied,
		"Authorization: Basic YW5uOnNlY3JldA==\r\nX-Tenant: blue\r\nAccept: */*\r\nProxy: http://198.18.0.1\r\nCookie: a=1\r\nCookie: b=2\r\n\r\n"))
	wantVariables(t, "rewritten", got, map[string]any{
		"REMOTE_ADDR": "2001:db8::7", "REMOTE_PORT": "", "HTTPS": "on", "REQUEST_SCHEME": "https", "SERVER_NAME": "app.test", "SERVER_PORT": "443",
		"REMOTE_USER": "ann", "REQUEST_URI": "/old?a=1", "QUERY_STRING": "from=1", "HTTP_COOKIE": "a=1; b=2", "HTTP_PROXY": nil,
		"HTTP_X_ADDED": "yes", "HTTP_X_TENANT": nil, "TENANT": "blue", "ALL": root + " /index.php /new", "SERVER_SOFTWARE": "other", "HTTP_ACCEPT": nil,
	})
	got = serverVariables(t, askRaw(t, address, "GET /", "Host: [2001:db8::1]:8443\r\nAuthorization: Basic YW5uOnNlY3JldA==\r\n\r\n"))
	wantVariables(t, "unchecked", got, map[string]any{"SERVER_NAME": "[2001:db8::1]", "SERVER_PORT": "8443", "HTTPS": nil, "REMOTE_USER": nil})
}

func TestPHPRepliesTakeTheWayOfAnyOther(t *testing.T) {
	t.Parallel()
	host, address, certificate := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t)
	root := writeTree(t, map[string]string{
		"echo.php":      `<?php header('Content-Type: text/plain'); error_log('an echo'); fpassthru(fopen('php://input', 'r'));`,
		"download.php":  `<?php header('X-Accel-Redirect: /kept/file.txt');`,
		"die.php":       `<?php ob_end_clean(); echo 'start'; flush(); posix_kill(getmypid(), 9);`,
		"kept/file.txt": "kept",
	})
	appliance := host.Cutwater(`
listeners:
  - address: %q
    tls: %s
    routes:
      - {path: /kept, internal: true, files: %q}
      - {compress: true, max_body: 4MiB, response_headers: {set: {X-Edited: yes}}, php: {root: %[3]q, server: %q}}
`, address, certificate.YAML(), root, host.PHP(2).URL)

	for _, protocol := range []rig.Protocol{rig.HTTPS1, rig.H2} {
		ask := func(path string, body io.Reader, fields http.Header) (rig.Reply, error) {
			request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPut, protocol.URL(rig.ServerName, path), body))
			maps.Copy(request.Header, fields)
			return rig.Whole(protocol.Connect(t, address, certificate).RoundTrip(request))
		}
		for _, size := range []int{0, 5, 70_000, 3 << 20} {
			body := randomText(size)
			must.Succeed(t, check(body)(ask("/echo.php", strings.NewReader(body), nil)))
			must.Succeed(t, check(body)(ask("/echo.php", io.MultiReader(strings.NewReader(body)), nil)))
		}
		reply, err := ask("/echo.php", strings.NewReader(strings.Repeat("a", 9000)), http.Header{"Accept-Encoding": {"gzip"}})
		if err != nil || reply.Header.Get("Content-Encoding") != "gzip" || reply.Header.Get("X-Edited") != "yes" {
			t.Errorf("%s: got %v, %v", protocol.Name, reply.Header, err)
		}
		must.Succeed(t, check("kept")(ask("/download.php", nil, nil)))
		if reply, err := ask("/die.php", nil, nil); err == nil {
			t.Errorf("%s: a reply that was cut short ended as a whole %d %q", protocol.Name, reply.Status, reply.Body)
		}
	}
	must.Eventually(t, "the script's error output in the log", func() bool { return strings.Contains(appliance.Daemon.Result().Stderr, "an echo") })
}

// Go's server would take a half-close for an abort.
func TestAProxyToAnotherFastCGIServerNamesTheClientAndNoScript(t *testing.T) {
	t.Parallel()
	address, socket := rig.FreeAddress(), filepath.Join(rig.TempDir(t), "app.sock")
	listener := must.Get(net.Listen("unix", socket))
	defer listener.Close()
	must.Succeed(t, os.Chmod(socket, 0o666))
	go func() {
		_ = fcgi.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(50 * time.Millisecond)
			fmt.Fprintf(w, "%s %s %q", r.RemoteAddr, r.URL, fcgi.ProcessEnv(r)["SCRIPT_FILENAME"])
		}))
	}()
	rig.Loopback(t).Cutwater("trusted_proxies: 127.0.0.0/8\nlisteners: [{address: %q, routes: [{proxy: %q}]}]", address, "fastcgi+unix://"+socket)
	reply := askRaw(t, address, "GET /a?b", "Host: app.test\r\nX-Forwarded-For: 198.18.0.7\r\nX-Forwarded-Proto: https\r\n\r\n")
	must.Succeed(t, check(`198.18.0.7:0 https://app.test/a?b ""`)(reply, nil))
}
