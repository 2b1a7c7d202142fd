package e2e_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// Large plain replies of known length go from socket to socket, which no client or log may notice.
func TestSplicedRepliesBehaveAsCopiedOnes(t *testing.T) {
	noise := make([]byte, 6<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	whole, half := string(noise), len(noise)/2
	origin := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(len(whole)))
		sendNow(w, whole[:half])
		switch r.URL.Path {
		case "/pause":
			time.Sleep(300 * time.Millisecond) // longer than a splice waits
		case "/cut":
			panic(http.ErrAbortHandler)
		case "/stall":
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, whole[half:])
	}
	get := func(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: a\r\n\r\n" }

	eachDriver(t, func(t *testing.T, driver string) {
		host, address, log := rig.Loopback(t), rig.FreeAddress(), rig.TempDir(t)+"/log"
		host.Cutwater(`
engine: {driver: %[1]s}
access_log: {path: "%[2]s"}
listeners:
  - address: "%[3]s"
    routes:
      - {path: /stall, timeouts: {stall: 1s}, proxy: "http://%[4]s"}
      - {proxy: "http://%[4]s"}
`, driver, log, address, host.Serve(origin))

		conn, paths := host.Connect(address, nil), []string{"/", "/pause", "/"}
		for _, path := range paths {
			must.Succeed(t, check(whole)(conn.Exchange(get(path))))
		}
		for _, line := range awaitLines(t, log, len(paths)) {
			if want := fmt.Sprintf(`" 200 %d "`, len(whole)); !strings.Contains(line, want) {
				t.Errorf("the log has %q, want %q in it", line, want)
			}
		}
		for _, path := range []string{"/cut", "/stall"} {
			reply, err := host.Connect(address, nil).Exchange(get(path))
			if err == nil || strings.Contains(err.Error(), "timeout") || !strings.HasPrefix(whole[:half], reply.Body) {
				t.Errorf("%s gave %d bytes and %v, want a part of the body and an abort", path, len(reply.Body), err)
			}
		}
		must.Succeed(t, check(whole)(conn.Exchange(get("/"))))
	})
}
