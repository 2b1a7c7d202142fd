package feeds

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestABadDownloadKeepsTheLastGoodListAlsoAtBoot(t *testing.T) {
	promise := func(length int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", fmt.Sprint(length))
			fmt.Fprint(w, addresses(7))
		}
	}
	server := newPublisher(t, text(addresses(8)))
	state, feed := t.TempDir(), blockFeed(server.URL+"/list")
	r := newRig(t, state, feed)
	r.refresh(false)
	for want, answer := range map[string]http.HandlerFunc{
		"/list: ":           text(errorPage),
		"503":               status(http.StatusServiceUnavailable),
		"304":               status(http.StatusNotModified),
		"truncated":         promise(1000),
		"over the limit":    promise(maxContent + 1),
		"is empty":          text(""),
		"--force":           text("# comments only\n"),
		"from 8 entries to": text(addresses(3)),
		"the table is full": text(addresses(11)),
		"redirected more":   http.RedirectHandler("/list", http.StatusFound).ServeHTTP,
	} {
		server.serve(answer)
		contain(t, r.refresh(false).Error, want)
		r.expect(8, "feed_stale")
		newRig(t, state, feed).expect(8, "feed_stale")
	}
	server.serve(text(addresses(4)))
	r.refresh(false)
	r.expect(4)
}

func TestForceAcceptsAShrunkenListButNoErrorPage(t *testing.T) {
	server := newPublisher(t, text(addresses(8)))
	r := newRig(t, "", blockFeed(server.URL))
	r.refresh(false)
	server.serve(text(errorPage))
	r.refresh(true)
	r.expect(8, "feed_stale")
	server.serve(text(addresses(1)))
	r.refresh(true)
	r.expect(1)
	server.serve(text(""))
	r.refresh(true)
	r.expect(0)
	r.refresh(false)
	r.expect(0)
	_, err := r.Refresh("other", false)
	contain(t, err, `no feed is named "other"`)
}

func TestAStreamIsCutAtTheLimit(t *testing.T) {
	_, err := readBounded(strings.NewReader(addresses(3)), -1, 20)
	contain(t, err, "over the limit")
}

func TestDownloadsAreConditionalAlsoAfterARestart(t *testing.T) {
	for header, value := range map[string]string{"ETag": `"one"`, "Last-Modified": noon.Format(http.TimeFormat)} {
		var bodies atomic.Int32
		server := newPublisher(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("If-None-Match")+r.Header.Get("If-Modified-Since") == value {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			bodies.Add(1)
			w.Header().Set(header, value)
			fmt.Fprint(w, addresses(2))
		})
		state := t.TempDir()
		for range 2 {
			r := newRig(t, state, blockFeed(server.URL))
			r.refresh(false)
			if got := r.refresh(false); !got.Updated.Equal(noon) || bodies.Load() != 1 {
				t.Errorf("%s: sent the list %d times; got %+v", header, bodies.Load(), got)
			}
			r.expect(2)
		}
	}
}

func TestAStalledServerHoldsUpNoReloadOrStop(t *testing.T) {
	asked, answer := make(chan struct{}), make(chan string)
	server := newPublisher(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- struct{}{}
		select {
		case content := <-answer:
			fmt.Fprint(w, content)
		case <-r.Context().Done():
		}
	})
	feed := blockFeed(server.URL)
	r := newRig(t, "")
	r.Start()
	must.Succeed(t, r.configure(feed))
	<-asked
	feed.Observe = true
	must.Succeed(t, r.configure(feed))
	answer <- addresses(2)
	p := r.paused()
	if r.expect(2); !r.inForce()[0].Feed.Observe {
		t.Error("the download undid the reload")
	}
	r.sleep(p)
	<-asked
	r.Close()
	r.expect(2)
}

func TestHTTPSIsVerifiedAndNeverRedirectedToHTTP(t *testing.T) {
	plain := newPublisher(t, text(addresses(5)))
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/down":
			http.Redirect(w, r, plain.URL, http.StatusFound)
		case "/moved":
			http.Redirect(w, r, "/list", http.StatusFound)
		default:
			fmt.Fprint(w, addresses(2))
		}
	}))
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	feed := blockFeed(secure.URL + "/moved")
	contain(t, newRig(t, "", feed).refresh(false).Error, "certificate")

	feed.CA.Path = filepath.Join(t.TempDir(), "ca.pem")
	write(t, feed.CA.Path, "\ufeff"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	r := newRig(t, "", feed)
	r.refresh(false)
	r.expect(2)
	feed.Source = secure.URL + "/down"
	contain(t, newRig(t, "", feed).refresh(false).Error, "from https to http://")
}

func TestSecretsInAURLReachOnlyItsServer(t *testing.T) {
	var shown []any
	other := newPublisher(t, func(w http.ResponseWriter, r *http.Request) { contain(t, "["+r.Referer()+"]", "[]") })
	server := newPublisher(t, nil)
	state := t.TempDir()
	r := newRig(t, state, blockFeed(strings.Replace(server.URL, "//", "//s3cret:s3cret@", 1)+"/list?key=s3cret"))
	for _, answer := range []http.HandlerFunc{
		func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password == "s3cret" && r.FormValue("key") == "s3cret" {
				fmt.Fprint(w, addresses(2))
			}
		},
		func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "no:", r.RequestURI) },
		func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "http://[bad"+r.RequestURI)
			w.WriteHeader(http.StatusFound)
		},
		http.RedirectHandler(other.URL, http.StatusFound).ServeHTTP,
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		server.serve(answer)
		shown = append(shown, r.refresh(false), r.Warnings())
	}
	r.expect(2, "feed_stale")
	r.Close()
	source, _, _, _ := r.inForce()[0].Find(netip.MustParseAddr("198.18.0.1"))
	stored, err := os.ReadFile(filepath.Join(state, "feeds", "drop.feed"))
	must.Succeed(t, err)
	if all := fmt.Sprint(shown, r.log.String(), string(stored)); strings.Contains(all, "s3cret") || source != server.URL+"/list" {
		t.Errorf("a secret shows in %s, or in %s", source, all)
	}
}

func TestAURLThatHasNeverAnsweredDoesNotFailAReload(t *testing.T) {
	feed := blockFeed(newPublisher(t, status(http.StatusBadGateway)).URL)
	r := newRig(t, t.TempDir(), feed)
	r.Start()
	r.paused()
	must.Succeed(t, r.configure(feed))
	r.expect(0, "feed_missing")
}

func TestCarveOutsFollowTheHostWhileTheSourceFails(t *testing.T) {
	server := newPublisher(t, text(addresses(3)))
	r := newRig(t, "", blockFeed(server.URL))
	r.refresh(false)
	server.serve(status(http.StatusBadGateway))
	resolver := hole{netip.MustParsePrefix("198.18.0.1/32"), "a resolver of this host"}
	r.holes = func() ([]hole, error) { return []hole{resolver}, nil }
	contain(t, r.refresh(false).Error, "502")
	r.expect(2, "feed_stale")
}
