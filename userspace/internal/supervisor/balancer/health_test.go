package balancer

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestHealthChangesAfterEnoughProbesInARow(t *testing.T) {
	// Each probe passes (+) or fails (-), and leaves the server up (U) or down (D).
	for probes, want := range map[string]string{
		"+--+---": "UUUUUUD",
		"-+-++--": "DDDDUUU", // a new server's first failure is enough
	} {
		h, got := health{checks: config.BalancerHealth{Health: config.Health{Fails: 3, Passes: 2}}}, ""
		for _, outcome := range probes {
			was := h.down == nil
			if h.note(map[rune]error{'-': errors.New("failed")}[outcome]) != (was != (h.down == nil)) {
				t.Errorf("%s: after %s, note is wrong about a change", probes, got)
			}
			got += map[bool]string{true: "U", false: "D"}[h.down == nil]
		}
		if got != want {
			t.Errorf("%s gave %s, want %s", probes, got, want)
		}
	}
}

func TestAProbeWithAPathGoesByTheStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.RequestURI {
		case "/up%2F?deep=1":
		case "/named":
			if r.Host != "app.example.com" {
				w.WriteHeader(http.StatusBadRequest)
			}
		case "/moved":
			http.Redirect(w, r, "/missing", http.StatusFound)
		case "/huge":
			w.Header().Set("Padding", strings.Repeat("a", maxProbeHead))
		case "/silent":
			<-r.Context().Done()
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	address := server.Listener.Addr().(*net.TCPAddr).AddrPort()
	for path, want := range map[string]string{
		"": "<nil>", "/up%2F?deep=1": "<nil>", "/moved": "<nil>", "/named": "<nil>",
		"/missing": "status 404", "/huge": "exceeded 65536 bytes", "/silent": "no answer from " + address.String(),
	} {
		checks := config.BalancerHealth{Port: address.Port(), Health: config.Health{Path: path, Host: "app.example.com", Timeout: time.Minute}}
		if path == "/silent" {
			checks.Timeout = 50 * time.Millisecond
		}
		wantText(t, probe(t.Context(), new(net.Dialer).DialContext, address.Addr(), checks), want)
	}
}
