package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var listedLink = regexp.MustCompile(`href="([^".][^"]*)"`)

func TestFilesAreFoundAsNginxFindsThem(t *testing.T) {
	t.Parallel()
	host, ours, theirs := rig.Inside(t, testhost.NewHost(t)), rig.FreeAddress(), rig.FreeAddress()
	root, outside := rig.TempDir(t), rig.TempDir(t)
	for _, name := range []string{"index.html", "a", "a.html", "b.html", "b/index.html", "d/index.html", "s p.html", "run/index.cgi", "bare/z/a", "bare/<a> & b", "bare/c:d"} {
		must.Succeed(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must.Succeed(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o644))
	}
	must.Succeed(t, errors.Join(os.WriteFile(outside+"/far", []byte("far"), 0o644), os.Symlink(outside+"/far", root+"/out"), os.Symlink(root+"/a", root+"/in")))
	sites := []struct{ nginx, cutwater, extra string }{
		{`location / {}`, `{files: {root: ROOT, symlinks: any}}`, "/out"},
		{`location / { try_files $uri $uri/ /index.html; }`, `{files: {root: ROOT, fallback: /index.html}}`, ""},
		{`location / { try_files $uri =404; }`, `{files: {root: ROOT, try: "{current_path}"}}`, "/bare /bare/"},
		{`location / { try_files $uri.html $uri $uri/ =404; }`, `{files: {root: ROOT, try: ["{current_path}.html", "{current_path}", "{current_path}/"]}}`, ""},
		{`location / { try_files $uri @rest; } location @rest { return 200 "rest $uri"; }`,
			`{files: {root: ROOT, try: "{current_path}", otherwise: {respond: {template: "rest {current_path}"}}}}`, "/bare/"},
		{`location / { autoindex on; }`, `{files: {root: ROOT, browse: true}}`, "/bare /bare/ /bare/z/ /bare/c%3Ad"},
		{`location / { index index.html index.cgi; } location ~ \.cgi$ { return 200 "run $uri $args"; }`,
			`{path_regex: '\.cgi$', respond: {template: "run {current_path} {current_query}"}}, {files: {root: ROOT, index: [index.html, {name: index.cgi, reroute: true}]}}`,
			"/run /run/ /run/?q=1"},
		{`location /p/ { alias ROOT/; try_files $uri /b.html =404; } location / { return 404; }`,
			`{path: /p, strip_prefix: true, files: {root: ROOT, try: ["{current_path}", /b.html]}}`, "/p/a /p/none /p/d/"},
		{`location ~ ^/p(/.*)$ { alias ROOT$1; } location / { return 404; }`,
			`{path_regex: "^/p(/.*)$", files: {root: ROOT, path: "{1}"}}`, "/p/a /p/s%20p.html /p/d /p/d/ /p/a/ /p/none"},
	}
	var servers, routes strings.Builder
	for i, site := range sites {
		fmt.Fprintf(&servers, "server { listen %s; server_name s%d; root ROOT; absolute_redirect off; %s }\n", theirs, i, site.nginx)
		fmt.Fprintf(&routes, "{host: s%d, routes: [%s]},", i, site.cutwater)
	}
	host.Nginx(theirs, strings.ReplaceAll(servers.String(), "ROOT", root))
	host.Cutwater(`listeners: [{address: "%s", routes: [%s]}]`, ours, strings.ReplaceAll(routes.String(), "ROOT", root))

	gist := func(address string, site int, target string) string {
		reply := must.Get(host.Connect(address, nil).Exchange(fmt.Sprintf("GET %s HTTP/1.1\r\nHost: s%d\r\n\r\n", target, site)))
		if reply.Status != 200 {
			return fmt.Sprint(reply.Status, " ", reply.Header.Get("Location"))
		}
		if strings.Contains(reply.Body, "Index of") {
			return fmt.Sprint(listedLink.FindAllString(reply.Body, -1))
		}
		return reply.Body
	}
	for i, site := range sites {
		for target := range strings.FieldsSeq("/ /a /a/ /a/x /b /b/ /d /d?q=1 /d/ /s%20p /s%20p.html /in /none /none/ /x/y.js?q " + site.extra) {
			if got, want := gist(ours, i, target), gist(theirs, i, target); got != want {
				t.Errorf("%s under %s: got %q, and nginx gives %q", target, site.nginx, got, want)
			}
		}
	}
}
