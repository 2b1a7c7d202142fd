package e2e_test

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

//go:embed testdata/django_site.py
var djangoSource string

// A djangoSite is Django under gunicorn, behind a TLS listener with default settings. Its folder is
// served by Django under /django/, and by Cutwater under /files/.
type djangoSite struct {
	address, folder string
	certificate     rig.Certificate
}

const gunicornWorkers = 2

func startDjango(t *testing.T, flags ...string) djangoSite {
	t.Helper()
	host, origin := rig.Loopback(t), rig.FreeAddress()
	s := djangoSite{rig.FreeAddress(), rig.TempDir(t), rig.NewCertificate(t)}
	rig.WriteFile(t, s.folder, "django_site.py", djangoSource)
	rig.Program(t, "django-admin")
	host.StartServer(origin, append([]string{
		"/usr/bin/python3", rig.Program(t, "gunicorn"), "django_site", "--preload", "--chdir", s.folder,
		"--bind", origin, "--workers", fmt.Sprint(gunicornWorkers),
	}, flags...)...)
	host.Cutwater(`
listeners:
  - address: %q
    tls: %s
    routes: [{path: /files/, strip_prefix: true, files: %q}, {proxy: "http://%s"}]
`, s.address, s.certificate.YAML(), s.folder, origin)
	return s
}

// post sends the body, with its length only if the reader tells it, and checks what Django received.
func (s djangoSite) post(t *testing.T, client rig.Client, reader io.Reader, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, rig.H2.URL(rig.ServerName, "/digest"), reader)
	if err == nil {
		err = check(digestOf(body))(rig.Whole(client.RoundTrip(request)))
	}
	if err != nil {
		t.Errorf("a body of %d bytes: %v", len(body), err)
	}
}

func TestDjangoLosesNoByteAndGivesNo502(t *testing.T) {
	t.Parallel()
	for class, flags := range map[string][]string{"sync": nil, "gthread": {"--worker-class", "gthread", "--threads", "4"}} {
		t.Run(class, func(t *testing.T) {
			t.Parallel()
			s := startDjango(t, flags...)
			t.Run("with and without a length", s.takesEveryFraming)
			t.Run("slow uploads", s.servesOthersDuringSlowUploads)
			t.Run("spaced bursts", s.takesSpacedBursts)
		})
	}
}

func (s djangoSite) takesEveryFraming(t *testing.T) {
	for _, protocol := range []rig.Protocol{rig.HTTPS1, rig.H2} {
		client := protocol.Connect(t, s.address, s.certificate)
		for _, size := range []int{0, 1, 70_000, 1 << 20, 1<<20 + 1, 5 << 20} {
			body := randomText(size)
			s.post(t, client, strings.NewReader(body), body)
			s.post(t, client, io.MultiReader(strings.NewReader(body)), body)
		}
	}
}

func (s djangoSite) servesOthersDuringSlowUploads(t *testing.T) {
	const half = 50_000
	body := randomText(2 * half)
	type upload struct {
		*rig.Conn
		rest string
	}
	var uploads []upload
	for range 4*gunicornWorkers + 1 { // more than there are threads
		for framing, text := range map[string]string{
			fmt.Sprint("Content-Length: ", len(body)): body,
			"Transfer-Encoding: chunked":              fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body),
		} {
			conn := rig.Loopback(t).Connect(s.address, s.certificate.Client())
			// The 100 shows that the upload has begun.
			if reply, err := conn.Exchange("POST /digest HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" + framing + "\r\n\r\n"); reply.Status != http.StatusContinue {
				t.Fatalf("beside %d slow uploads, another got %d, %v", len(uploads), reply.Status, err)
			}
			must.Succeed(t, conn.Send(text[:half]))
			uploads = append(uploads, upload{conn, text[half:]})
		}
	}
	s.post(t, rig.H2.Connect(t, s.address, s.certificate), strings.NewReader("quick"), "quick")
	for _, u := range uploads {
		must.Succeed(t, check(digestOf(body))(u.Exchange(u.rest)))
	}
}

// Each burst comes just as gunicorn closes the connections that the last one left in the pool.
func (s djangoSite) takesSpacedBursts(t *testing.T) {
	const keepAlive = 2 * time.Second // gunicorn's default
	client := rig.H2.Connect(t, s.address, s.certificate)
	for _, pause := range []time.Duration{0, keepAlive - 10*time.Millisecond, keepAlive - 2*time.Millisecond, keepAlive} {
		time.Sleep(pause)
		var burst sync.WaitGroup
		for i := range 40 {
			body := randomText(100 * i)
			burst.Go(func() { s.post(t, client, strings.NewReader(body), body) })
		}
		burst.Wait()
	}
}

func TestAptReadsAFlatRepository(t *testing.T) {
	t.Parallel()
	s, archive := startDjango(t), randomText(2<<20)
	rig.WriteFile(t, s.folder, "probe_1_all.deb", archive)
	packages := fmt.Sprintf("Package: probe\nVersion: 1\nArchitecture: all\nFilename: ./probe_1_all.deb\nSize: %d\nSHA256: %x\nDescription: noise\n",
		len(archive), sha256.Sum256([]byte(archive)))
	rig.WriteFile(t, s.folder, "Packages", packages)
	rig.WriteFile(t, s.folder, "Release", fmt.Sprintf("Date: Sat, 01 Jan 2022 00:00:00 UTC\nSHA256:\n %x %d Packages\n", sha256.Sum256([]byte(packages)), len(packages)))

	for _, server := range []string{"django", "files"} {
		t.Run(server, func(t *testing.T) {
			// With its own Dir, apt reads none of the machine's settings, sources or state.
			root := rig.TempDir(t)
			for _, folder := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"} {
				must.Succeed(t, os.MkdirAll(filepath.Join(root, folder), 0o755))
			}
			rig.WriteFile(t, root, "etc/apt/sources.list", fmt.Sprintf("deb [trusted=yes] https://%s/%s ./\n", s.address, server))
			settings := rig.WriteFile(t, root, "apt.conf", fmt.Sprintf(`
Dir %q; Dir::State::status "/dev/null"; APT::Sandbox::User "root"; APT::Update::Error-Mode "any";
Acquire::Retries "0"; Acquire::https { Proxy "DIRECT"; CaInfo %q; Verify-Host "false"; };
`, root, s.certificate.CertFile))
			apt := rig.Loopback(t).Under("env", "--chdir", root, "APT_CONFIG="+settings, rig.Program(t, "apt-get"))
			for _, command := range [][]string{{"update"}, {"download", "probe"}} {
				if result := apt.Run(command...); result.Status != 0 {
					t.Fatal(result)
				}
			}
			if got, err := os.ReadFile(filepath.Join(root, "probe_1_all.deb")); string(got) != archive {
				t.Errorf("apt stored %d of %d bytes, %v", len(got), len(archive), err)
			}
		})
	}
}
