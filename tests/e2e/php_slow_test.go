//go:build slow

package e2e_test

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// installDokuWiki lays a copy of Debian's package out as a release is, with data and conf under the root.
func installDokuWiki(t *testing.T) (root string) {
	const program, settings = "/usr/share/dokuwiki", "/etc/dokuwiki"
	if _, err := os.Stat(program); err != nil {
		testhost.Skip(t, "needs dokuwiki installed")
	}
	root = rig.TempDir(t)
	copied := rig.Loopback(t).Run("sh", "-ec", `cd "$1"; cp -rL "$2"/* .; mkdir conf data; cp "$3"/*.conf "$3"/dokuwiki.php "$3"/license.php "$3"/mediameta.php conf
		cd data; mkdir attic cache index locks log media media_attic media_meta meta pages tmp`, "sh", root, program, settings)
	if copied.Status != 0 {
		t.Fatal(copied)
	}
	must.Succeed(t, os.Remove(filepath.Join(root, "inc/preload.php"))) // It leads to the machine's own wiki.
	rig.WriteFile(t, root, "conf/local.php", fmt.Sprintf(
		`<?php $conf['savedir'] = '%s/data'; $conf['useacl'] = 1; $conf['superuser'] = '@admin'; $conf['updatecheck'] = 0; $conf['dnslookups'] = 0;`, root))
	rig.WriteFile(t, root, "conf/acl.auth.php", "* @ALL 0\n")
	rig.WriteFile(t, root, "conf/users.auth.php", "ann:"+hashOfSecret+":Ann Tester:ann@example.com:admin,user\n")
	return root
}

// exampleRoutes returns examples/dokuwiki.yaml from its site's routes on.
func exampleRoutes(t *testing.T, root, server string) string {
	_, routes, found := strings.Cut(string(must.Get(os.ReadFile("../../examples/dokuwiki.yaml"))), "      - host: wiki.example.com\n")
	if !found {
		t.Fatal("the example has no wiki.example.com")
	}
	return strings.NewReplacer("/srv/dokuwiki", root, "fastcgi+unix:///run/php/php-fpm.sock", server).Replace(routes)
}

type wikiVisitor struct {
	t      *testing.T
	client *http.Client
	site   string
}

func (v wikiVisitor) get(path string) rig.Reply {
	v.t.Helper()
	return v.send(http.MethodGet, path, "", nil)
}

func (v wikiVisitor) send(method, path, contentType string, body io.Reader) rig.Reply {
	v.t.Helper()
	request := must.Get(http.NewRequestWithContext(v.t.Context(), method, v.site+path, body))
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	reply, err := rig.Whole(v.client.Do(request))
	must.Succeed(v.t, err)
	return reply
}

var hiddenInput = regexp.MustCompile(`type="hidden" name="(\w+)" value="([^"]*)"`)

// submit posts a page's hidden inputs together with the given ones.
func (v wikiVisitor) submit(page string, form url.Values) rig.Reply {
	v.t.Helper()
	for _, input := range hiddenInput.FindAllStringSubmatch(v.get(page).Body, -1) {
		if input[1] != "do" && !form.Has(input[1]) {
			form.Set(input[1], input[2])
		}
	}
	return v.send(http.MethodPost, page, "application/x-www-form-urlencoded", strings.NewReader(form.Encode()))
}

func (v wikiVisitor) upload(name, content string) {
	v.t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, input := range hiddenInput.FindAllStringSubmatch(v.get("/lib/exe/mediamanager.php").Body, -1) {
		if input[1] == "sectok" {
			must.Succeed(v.t, form.WriteField(input[1], input[2]))
		}
	}
	must.Get(io.WriteString(must.Get(form.CreateFormFile("upload", name)), content))
	must.Succeed(v.t, form.Close())
	v.send(http.MethodPost, "/lib/exe/mediamanager.php", form.FormDataContentType(), &body)
}

func TestSlowDokuWiki(t *testing.T) {
	t.Parallel()
	host, address, certificate, root := rig.Loopback(t), rig.FreeAddress(), rig.NewCertificate(t), installDokuWiki(t)
	host.Cutwater("listeners:\n  - address: %q\n    tls: %s\n    routes:\n      - name: site\n%s", address, certificate.YAML(), exampleRoutes(t, root, host.PHP(5).URL))
	visitor := func() wikiVisitor {
		transport := &http.Transport{TLSClientConfig: certificate.Client(), ForceAttemptHTTP2: true}
		t.Cleanup(transport.CloseIdleConnections)
		return wikiVisitor{t, &http.Client{Transport: transport, Jar: must.Get(cookiejar.New(nil)), Timeout: 2 * rig.Patience}, "https://" + address}
	}
	ann, stranger := visitor(), visitor()

	wantText(t, ann.submit("/doku.php?id=start&do=login", url.Values{"do": {"login"}, "u": {"ann"}, "p": {"secret"}}).Body, "Ann Tester")
	wantText(t, ann.submit("/doku.php?id=start&do=edit", url.Values{"do[save]": {"1"}, "wikitext": {"A **private** plan"}}).Body, "<strong>private</strong>")
	wantText(t, ann.get("/").Body, "<strong>private</strong>")
	document := "%PDF-1.4\n" + randomText(1<<20)
	ann.upload("plan.pdf", document)
	must.Succeed(t, check(document)(ann.get("/lib/exe/fetch.php?media=plan.pdf"), nil))
	wantText(t, stranger.get("/lib/exe/css.php").Body, ".dokuwiki")
	wantText(t, stranger.get("/lib/tpl/dokuwiki/images/logo.png").Body, "PNG")

	for _, file := range []string{"/data/pages/start.txt", "/data/media/plan.pdf", "/conf/users.auth.php", "/conf/mime.conf", "/inc/init.php", "/bin/indexer.php"} {
		must.Get(os.Stat(root + file))
		for _, path := range []string{file, "/" + file, "/." + file, file + "/x.php", strings.ReplaceAll("/"+file[1:], "a", "%61"), "/lib/%2e%2e" + file} {
			if reply := stranger.get(path); reply.Status != http.StatusForbidden && reply.Status != http.StatusBadRequest {
				t.Errorf("%s: got %d", path, reply.Status)
			}
		}
	}
	if page, file := stranger.get("/doku.php?id=start"), stranger.get("/lib/exe/fetch.php?media=plan.pdf"); strings.Contains(page.Body, "private") || file.Status != http.StatusForbidden {
		t.Errorf("a stranger saw the page, or got %d for the upload", file.Status)
	}
}
