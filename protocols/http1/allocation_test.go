// The race detector empties pools, so nothing is free of allocation under it.
//go:build !race

package http1

import (
	"net/http"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestAProxiedRequestAllocatesNothing(t *testing.T) {
	head := &message.Response{Status: http.StatusOK, Length: 1}
	mark := []byte("!")
	origin := handle(t, func(w message.ResponseWriter, _ *message.Request) {
		_ = w.WriteHead(head)
		_, _ = w.Write(mark)
	})
	conn := dial(t, proxy(t, NewClientConn(dial(t, origin, ""))), "")
	reply := make([]byte, 1024)
	for _, text := range []string{get + "Cookie: a=b\r\n\r\n", post + "Content-Length: 2\r\n\r\nhi"} {
		request := []byte(text)
		allocations := testing.AllocsPerRun(200, func() {
			must.Get(conn.Write(request))
			if n := must.Get(conn.Read(reply)); reply[n-1] != '!' {
				t.Fatalf("one read got %q, not the whole reply", reply[:n])
			}
		})
		if allocations > 0 {
			t.Errorf("%q: %v allocations", text, allocations)
		}
	}
}
