package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// logging takes a log's path and a listener's address.
const logging = `
access_log: {path: "%s"}
listeners:
  - address: "%s"
    routes:
      - {exact_path: /quiet, respond: {status: 200, body: hello}, access_log: none}
      - {respond: {status: 200, body: hello}}
`

func linesOf(text string) []string {
	return slices.Collect(strings.Lines(text[:strings.LastIndexByte(text, '\n')+1]))
}

// awaitLines returns the log's lines, once it has at least so many.
func awaitLines(t *testing.T, path string, count int) (lines []string) {
	t.Helper()
	must.Eventually(t, fmt.Sprintf("%d lines in %s", count, path), func() bool {
		text, err := os.ReadFile(path)
		lines = linesOf(string(text))
		return err == nil && len(lines) >= count
	})
	return lines
}

func TestCombinedLogEqualsThatOfNginx(t *testing.T) {
	t.Parallel()
	host, dir := rig.Loopback(t).Under("env", "TZ=Asia/Kolkata"), rig.TempDir(t)
	ours, theirs := rig.FreeAddress(), rig.FreeAddress()
	host.Cutwater(logging, dir+"/ours", ours)
	host.Nginx(theirs, fmt.Sprintf(`server { listen %s; access_log %s/theirs combined; return 200 hello; }`, theirs, dir))

	const rest = " HTTP/1.1\r\nHost: a\r\n"
	requests := []string{
		"GET /" + rest + "\r\n",
		"GET /old HTTP/1.0\r\n\r\n",
		"GET /a%20b/c//d?q=\"x\"&r=\\%0A'" + rest + "\r\n",
		"GET /caf\xc3\xa9?\xff" + rest + "\r\n",
		"POST /form" + rest + "Content-Length: 2\r\nReferer: http://a/?\"\\\r\nUser-Agent: curl/8 (\t\xe2\x82\xac\x80)\r\n\r\nab",
		"PROPFIND /empty" + rest + "Referer:\r\nUser-Agent: \r\n\r\n",
		"GET /spaces" + rest + "User-Agent:   a  b  \r\n\r\n",
	}
	for _, address := range []string{ours, theirs} {
		for _, request := range requests {
			must.Succeed(t, check("hello")(host.Connect(address, nil).Exchange(request)))
		}
	}
	clock := regexp.MustCompile(`\[\d\d/[A-Z][a-z]{2}/\d{4}(:\d\d){3} `) // the zone stays
	timeless := func(name string) string {
		lines := awaitLines(t, filepath.Join(dir, name), len(requests))
		for i, line := range lines {
			lines[i] = clock.ReplaceAllString(line, "[TIME ")
		}
		slices.Sort(lines)
		return strings.Join(lines, "")
	}
	if got, want := timeless("ours"), timeless("theirs"); got != want {
		t.Errorf("we wrote\n%s\nand nginx\n%s", got, want)
	}
}

func TestJSONLogOnStandardOutputNamesTheUpstreamAndHidesSecrets(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	origin := host.Serve(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.RawQuery) })
	appliance := host.Cutwater(`
access_log: {path: "-", format: json, redact: [token]}
listeners: [{address: "%s", routes: [{name: api, proxy: app}]}]
upstreams: {app: {servers: "http://%s"}}
`, address, origin)
	must.Succeed(t, check("token=secret")(host.Connect(address, nil).Exchange(
		"POST /a?token=secret HTTP/1.1\r\nHost: app.test\r\nReferer: /?%54oken=secret\r\nContent-Length: 3\r\n\r\nabc")))

	var entry map[string]any
	output := appliance.Daemon.Stop(syscall.SIGTERM).Stdout
	must.Succeed(t, json.Unmarshal([]byte(output), &entry))
	for key, want := range map[string]any{
		"method": "POST", "host": "app.test", "target": "/a?token=REDACTED", "referer": "/?%54oken=REDACTED",
		"status": 200.0, "bytes_sent": 12.0, "bytes_received": 3.0, "route": "api", "upstream": "app", "upstream_status": 200.0,
	} {
		if entry[key] != want {
			t.Errorf("%s is %v, want %v", key, entry[key], want)
		}
	}
	wantText(t, fmt.Sprint(entry["server"]), origin)
	if entry["duration"] == 0.0 || entry["upstream_head"] == 0.0 {
		t.Errorf("want timings in %s", output)
	}
}

func TestRouteCanStayOutOfTheLog(t *testing.T) {
	t.Parallel()
	host, address, path := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
	appliance := host.Cutwater(logging, path, address)
	for _, target := range []string{"/quiet", "/loud"} {
		must.Succeed(t, check("hello")(host.Get(address, target)))
	}
	appliance.Daemon.Stop(syscall.SIGTERM)
	if lines := awaitLines(t, path, 1); len(lines) != 1 || !strings.Contains(lines[0], "/loud") {
		t.Errorf("the log holds %q", lines)
	}
}

func TestRotationUnderLoadLosesNoLine(t *testing.T) {
	t.Parallel()
	host, address, path := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
	appliance := host.Cutwater(logging, path, address)
	stop := load(t, host, address)
	files := []string{path}
	for i, signal := range []syscall.Signal{syscall.SIGUSR1, syscall.SIGUSR1, syscall.SIGHUP, syscall.SIGUSR1} {
		awaitLines(t, path, 1)
		files = append(files, fmt.Sprint(path, ".", i))
		must.Succeed(t, os.Rename(path, files[i+1]))
		appliance.Daemon.Signal(signal)
	}
	awaitLines(t, path, 1)
	answered := stop()
	appliance.Daemon.Stop(syscall.SIGTERM)

	whole := regexp.MustCompile(`^\S+ - - \[[^]]+\] "GET / HTTP/1.1" 200 5 "-" "-"\n$`)
	var logged uint64
	for _, file := range files {
		for _, line := range awaitLines(t, file, 1) {
			if logged++; !whole.MatchString(line) {
				t.Fatalf("%s holds %q", file, line)
			}
		}
	}
	if logged != answered {
		t.Errorf("%d lines for %d requests", logged, answered)
	}
}

func TestStuckLogStallsNothingAndItsLossIsCounted(t *testing.T) {
	t.Parallel()
	host, address, path := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/fifo"
	must.Succeed(t, syscall.Mkfifo(path, 0o600))
	appliance := host.Cutwater(logging, path, address)
	conn := host.Connect(address, nil)
	// Each byte of this agent takes four in the log, so that these lines are twice what can be buffered.
	for range 512 {
		must.Succeed(t, check("hello")(conn.Exchange("GET / HTTP/1.1\r\nHost: a\r\nUser-Agent: "+strings.Repeat(`"`, 8<<10)+"\r\n\r\n")))
	}
	type stats struct {
		HTTP struct {
			Lost int `json:"log_lines_lost"`
		}
	}
	if lost := rig.Read[stats](appliance, "stats").HTTP.Lost; lost < 200 || lost >= 512 {
		t.Errorf("%d of 512 lines are counted as lost", lost)
	}
	wantText(t, fmt.Sprint(appliance.Status().Warnings), path, "lost")
	if result := appliance.Daemon.Stop(syscall.SIGTERM); result.Status != 0 {
		t.Errorf("the daemon ended with %v", result)
	}
}
