package upstream

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// nginxConfig takes a directory and an origin. It recycles connections far sooner than the default.
const nginxConfig = `daemon off; master_process off; pid %[1]s/pid; events {}
http {
	access_log off; keepalive_requests 50;
	client_body_temp_path %[1]s; proxy_temp_path %[1]s; fastcgi_temp_path %[1]s; uwsgi_temp_path %[1]s; scgi_temp_path %[1]s;
	server { listen unix:%[1]s/socket http2; location / { proxy_pass %[2]s; } }
}`

// behindNginx returns an nginx that speaks HTTP/2, and passes requests on to the handler.
func behindNginx(t *testing.T, handler http.HandlerFunc) config.Server {
	program, dir := testhost.RequireProgram(t, "nginx"), t.TempDir()
	origin, _ := serve(t, handler)
	file, socket := filepath.Join(dir, "nginx.conf"), filepath.Join(dir, "socket")
	if err := os.WriteFile(file, fmt.Appendf(nil, nginxConfig, dir, origin.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	nginx := exec.CommandContext(t.Context(), program, "-e", "stderr", "-c", file)
	nginx.Stderr = t.Output()
	if err := nginx.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Wait() })
	must.Eventually(t, "nginx", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", socket)
		return err == nil && conn.Close() == nil
	})
	return config.Server{URL: "nginx", Weight: 1, Protocol: config.H2C, Address: config.Address{Network: "unix", Address: socket}}
}

func TestRecyclingLosesAndRepeatsNoPost(t *testing.T) {
	const clients, each = 8, 50
	var served atomic.Int64
	f := newFarm(t, of(behindNginx(t, func(w http.ResponseWriter, r *http.Request) {
		served.Add(1)
		echo(w, r)
	})))
	var load sync.WaitGroup
	for client := range clients {
		load.Go(func() {
			for i := range each {
				// The largest bodies are several times what is kept.
				pieces := slices.Repeat([]string{strings.Repeat(fmt.Sprintf("%d:%02d", client, i), 4<<10)}, 1+i%3*5)
				reply, err := f.group.RoundTrip(postOf(pieces...), Call{})
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := io.ReadAll(reply); err != nil || string(got) != strings.Join(pieces, "") {
					t.Errorf("got %d wrong bytes, %v", len(got), err)
				}
				reply.Close()
			}
		})
	}
	load.Wait()
	if served.Load() != clients*each || f.dials.Load() < 2 {
		t.Errorf("%d requests were served, on %d connections", served.Load(), f.dials.Load())
	}
}

type trailedBody struct{ message.Body }

func (trailedBody) Trailer() *message.Header {
	trailer := new(message.Header)
	trailer.Add("Checksum", "1234")
	return trailer
}

func TestAHugeFieldOrATrailerHarmsNoOtherClient(t *testing.T) {
	finish := make(chan struct{})
	f := newFarm(t, of(behindNginx(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Accel-Buffering", "no")
		w.(http.Flusher).Flush()
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	})))
	bystander := f.begin(Call{})
	for _, field := range [][2]string{{"Accept", "*/*"}, {"Cookie", strings.Repeat("x", 9<<10)}, {"Trailer", "Checksum"}} {
		for range maxFailures {
			r := postOf("one")
			r.Body = trailedBody{r.Body}
			r.Header.Add(field[0], field[1])
			if reply, err := f.group.RoundTrip(r, Call{}); err == nil {
				reply.Close()
			}
		}
	}
	close(finish)
	if f.finish(bystander); !f.server(0).Healthy {
		t.Error("the server was marked down")
	}
}
