//go:build !race

package web

import (
	"testing"
	"time"
)

func TestAKeptFileAllocatesNothingHoweverItIsFound(t *testing.T) {
	c := startEdge(t, `
  - {path: /spa, strip_prefix: true, files: {root: %[1]q, fallback: /ok.html}}
  - {path: /try, strip_prefix: true, files: {root: %[1]q, try: ["{current_path}", "{current_path}/", "{current_path}.html"]}}
  - files: %[1]q`, site(t, "ok.html")).dial()
	time.Sleep(time.Second) // Only a file that has been left alone so long is kept.
	room, end := make([]byte, 4096), []byte("\r\n\r\nok.html")
	for _, target := range []string{"/ok.html", "/spa/users/7", "/try/ok"} {
		request := []byte("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n")
		expect(t, "allocations for "+target, testing.AllocsPerRun(500, func() {
			_, _ = c.Write(request)
			if readUntil(c, room, end) == nil {
				t.Fatal("no reply")
			}
		}), 0)
	}
}
