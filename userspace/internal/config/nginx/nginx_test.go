package nginx

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/syntax"
)

var update = flag.Bool("update", false, "rewrite the output in testdata")

func archives(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/*.txtar")
	all := map[string]*txtar.Archive{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all[path] = archive
	}
	if len(all) == 0 {
		t.Fatal("testdata is empty")
	}
	return all
}

type failer interface{ Fatalf(string, ...any) }

// parse reads text as if it came from the named file.
func parse(name, text string) ([]*directive, error) {
	file, err := os.CreateTemp("", "nginx")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	directives, err := syntax.Load(file.Name(), "")
	walk(directives, func(d *directive) { d.File = name })
	return directives, err
}

// importText translates text as if it were /etc/nginx/nginx.conf, and loads the result.
func importText(t failer, text string) (*Result, *config.Config) {
	directives, err := parse("/etc/nginx/nginx.conf", text)
	if err != nil {
		t.Fatalf("%v", err)
	}
	result, err := translate(directives, "/etc/nginx/nginx.conf", "/etc/nginx")
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	loaded, err := config.Parse(config.Sources{Main: "out", Dir: "/", Files: map[string][]byte{"out": result.YAML}})
	if err != nil {
		t.Fatalf("the output does not load: %v\n%s", err, result.YAML)
	}
	return result, loaded
}

// Each archive has nginx's file, the output, and what is left over.
func TestEachFileGivesItsOutput(t *testing.T) {
	for path, archive := range archives(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			result, _ := importText(t, string(archive.Files[0].Data))
			want := string(txtar.Format(archive))
			archive.Files = append(archive.Files[:1], txtar.File{Name: "cutwater.yaml", Data: result.YAML})
			if len(result.Left) > 0 {
				archive.Files = append(archive.Files, txtar.File{Name: "left", Data: []byte(config.Errors(result.Left).Error())})
			}
			got := txtar.Format(archive)
			if *update {
				if err := os.WriteFile(path, got, 0o644); err != nil {
					t.Fatal(err)
				}
			} else if string(got) != want {
				t.Errorf("got this, which -update would keep:\n%s", got)
			}
		})
	}
}

func FuzzOutputLoads(f *testing.F) {
	for _, archive := range archives(f) {
		f.Add(string(archive.Files[0].Data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "include") || len(text) > 8<<10 { // The fuzzer is not to read this machine's files.
			return
		}
		if _, err := parse("nginx.conf", text); err == nil {
			importText(t, text)
		}
	})
}

func manyServers(count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, `server {
			listen 80;
			server_name site%[1]d.example.com www.site%[1]d.example.com;
			location /static/ { root /srv/site%[1]d; }
			location / {
				proxy_pass http://127.0.0.1:%[2]d;
				proxy_set_header Host $host;
				proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			}
		}
		`, i, 10000+i)
	}
	return text.String()
}

func BenchmarkTenThousandServers(b *testing.B) {
	path := filepath.Join(b.TempDir(), "nginx.conf")
	if err := os.WriteFile(path, []byte(manyServers(10_000)), 0o644); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		result, err := Import(path, "")
		if err != nil || len(result.Left) > 0 {
			b.Fatal(err, result)
		}
		b.ReportMetric(float64(len(result.YAML)), "bytes")
	}
}

func TestBoundsCloseTheRequests(t *testing.T) {
	var doubling, ifs strings.Builder
	for i := range 40 {
		doubling.WriteString("set $a $a$a$host;\n")
		fmt.Fprintf(&ifs, "if ($arg_a%d) { set $a ${a}x; }\n", i)
	}
	for name, text := range map[string]string{
		"a value that doubles":        "server { location / { set $a x; " + doubling.String() + " return 200 $a; } }",
		"the same in the server":      "server { set $a x; " + doubling.String() + " location / { return 200 $a; } }",
		"conditions that multiply":    "server { location / { " + ifs.String() + " return 200 $a; } }",
		"a map that reads itself":     "map $host $a { default $a; } server { location / { return 200 $a; } }",
		"a root that reads itself":    "server { set $a $document_root; root $a; location / { return 200 $a$nope; } }",
		"named locations in a circle": "server { recursive_error_pages on; error_page 418 = @a; location / { return 418; } location @a { return 418; } }",
	} {
		t.Run(name, func(t *testing.T) {
			result, loaded := importText(t, text)
			if status := statusOf(routeFor(loaded.Listeners[0].Routes, "/")); len(result.Left) == 0 || status != 503 {
				t.Errorf("got %d, and %v left over\n%s", status, result.Left, result.YAML)
			}
		})
	}
}
