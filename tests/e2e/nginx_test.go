package e2e_test

// Each file in testdata/nginx is one case. nginx serves it, then its import does on the same
// addresses, and both get the same requests. testdata/nginx/README.md gives the format.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestImportAnswersAsNginxDoes(t *testing.T) {
	t.Parallel()
	paths := must.Get(filepath.Glob("testdata/nginx/*.txtar"))
	if len(paths) < 40 {
		t.Fatalf("found only %d cases", len(paths))
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			c := newNginxCase(t, string(must.Get(os.ReadFile(path))))
			c.compare(c.askNginx())
		})
	}
}

// An nginxCase is a configuration on disk, the servers behind it, and the requests for it.
type nginxCase struct {
	t         *testing.T
	host      rig.Host
	dir       string
	values    map[string]string // of {{placeholders}}
	origins   nginxOrigins
	requests  []nginxRequest
	leftovers []string // the FILE:LINE of what the import must report

	// The header fields that the configuration names, in replies and in requests to upstreams.
	replyFields, upstreamFields []string
}

func newNginxCase(t *testing.T, text string) *nginxCase {
	t.Helper()
	c := &nginxCase{t: t, host: rig.Loopback(t), dir: rig.TempDir(t)}
	front := rig.FreeAddress()
	_, port, _ := strings.Cut(front, ":")
	c.values = map[string]string{"dir": c.dir, "front": front, "port": port}
	text = c.fill(text)

	var main string
	for _, section := range txtar.Parse([]byte(text)).Files {
		content := string(section.Data)
		switch section.Name {
		case "requests":
			c.requests = parseNginxRequests(t, content)
		case "leftovers":
			c.leftovers = strings.Fields(content)
		case "files":
			c.writeListed(content)
		case "http.conf":
			main += rig.NginxHTTP("include http.conf;")
			c.write(section.Name, content)
		case "stream.conf":
			main = "load_module " + nginxStreamModule(t) + ";" + main + "\nstream { include stream.conf; }"
			c.write(section.Name, content)
		default:
			c.write(section.Name, content)
		}
	}
	c.write("nginx.conf", main+"\ndaemon off;\npid nginx.pid;\nevents {}\n")
	c.replyFields = append(fieldsAfter(`add_header|\w+_hide_header`, text), "Location")
	c.upstreamFields = fieldsAfter(`proxy_set_header`, text)
	if len(c.requests) == 0 {
		t.Fatal("the case has no requests")
	}
	return c
}

func nginxStreamModule(t *testing.T) string {
	t.Helper()
	const path = "/usr/lib/nginx/modules/ngx_stream_module.so"
	if _, err := os.Stat(path); err != nil {
		testhost.Skip(t, "needs libnginx-mod-stream installed")
	}
	return path
}

func fieldsAfter(directives, text string) (names []string) {
	for _, match := range regexp.MustCompile(`\b(?:`+directives+`)\s+["']?([\w-]+)`).FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// fill replaces each {{placeholder}}, and so starts only the servers that the case names.
func (c *nginxCase) fill(text string) string {
	return regexp.MustCompile(`\{\{[\w.]+\}\}`).ReplaceAllStringFunc(text, func(placeholder string) string {
		name := strings.Trim(placeholder, "{}")
		if c.values[name] == "" {
			c.values[name] = c.provide(name)
		}
		return c.values[name]
	})
}

func (c *nginxCase) provide(name string) string {
	switch name {
	case "side", "dead":
		return rig.FreeAddress()
	case "app", "api", "auth":
		return c.host.Serve(c.origins.handler(name))
	case "secure":
		return c.origins.serveTLS(c.t, c.host, name)
	case "socket":
		return c.origins.serveUnix(c.t, name)
	case "php":
		return startNginxPHP(c.t, c.host)
	case "app.test", "other.test":
		certificate := rig.NewCertificateFor(c.t, name)
		c.write(name+".crt", string(must.Get(os.ReadFile(certificate.CertFile))))
		c.write(name+".key", string(must.Get(os.ReadFile(certificate.KeyFile))))
		return filepath.Join(c.dir, name)
	case "etc":
		return "/etc/nginx"
	}
	c.t.Fatalf("unknown placeholder {{%s}}", name)
	return ""
}

func (c *nginxCase) write(name, content string) {
	folder := c.dir
	for part := range strings.SplitSeq(filepath.Dir(name), "/") {
		folder = filepath.Join(folder, part)
		must.Succeed(c.t, os.MkdirAll(folder, 0o755))
		must.Succeed(c.t, os.Chmod(folder, 0o755))
	}
	rig.WriteFile(c.t, c.dir, name, content)
}

// writeListed makes files that tell their own names.
func (c *nginxCase) writeListed(list string) {
	for line := range strings.Lines(list) {
		name, target, isLink := strings.Cut(strings.TrimSpace(line), " -> ")
		switch {
		case isLink:
			must.Succeed(c.t, os.Symlink(target, filepath.Join(c.dir, name)))
		case strings.HasSuffix(name, ".php"):
			c.write(name, fmt.Sprintf(nginxScript, name))
		default:
			c.write(name, name)
		}
	}
}

// askNginx returns what nginx makes of each request, having checked it against the case's claims.
func (c *nginxCase) askNginx() []facts {
	nginx := c.host.StartServer(c.values["front"], rig.Program(c.t, "nginx"), "-p", c.dir, "-c", c.dir+"/nginx.conf", "-e", "stderr")
	answers := c.askAll()
	nginx.Stop(syscall.SIGTERM)
	for i, request := range c.requests {
		if unmet := answers[i].unmet(request.claims); unmet != nil {
			c.t.Errorf("%s\nthe case claims %q, but nginx gives %q", request.text, unmet, answers[i])
		}
	}
	return answers
}

// compare imports the configuration, serves it, and expects nginx's answers.
func (c *nginxCase) compare(theirs []facts) {
	appliance := c.host.Install()
	imported := appliance.Try("import", "nginx", c.dir+"/nginx.conf")
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.t.Logf("%.8000v", imported)
		}
	})
	if want := min(len(c.leftovers), 1); imported.Status != want {
		c.t.Fatalf("want status %d from the import", want)
	}
	for _, place := range c.leftovers {
		wantText(c.t, imported.Stderr, filepath.Join(c.dir, place)+": ")
	}
	appliance.Configure("%s", imported.Stdout)
	appliance.Start()

	for i, ours := range c.askAll() {
		request, theirs := c.requests[i], theirs[i]
		ours = ours.withoutForwardingBeyond(theirs)
		same := slices.Equal(ours, theirs)
		switch {
		case request.difference == "" && !same:
			c.t.Errorf("%s\n    nginx: %q\n cutwater: %q", request.text, theirs, ours)
		case request.difference != "" && (same || ours.unmet(request.ourClaims) != nil):
			c.t.Errorf("%s\nwant %q, since %s\n    nginx: %q\n cutwater: %q", request.text, request.ourClaims, request.difference, theirs, ours)
		}
	}
}

func (c *nginxCase) askAll() (answers []facts) {
	for _, request := range c.requests {
		answers = append(answers, c.ask(request))
	}
	return answers
}
