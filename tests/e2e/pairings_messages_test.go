package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// mirrorBody answers with the request's body, with a length if that had one.
func mirrorBody(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if r.ContentLength >= 0 {
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	}
	sendNow(w, string(body))
}

func (p pairing) bodiesCross() {
	path := p.serve(mirrorBody)
	// The sizes surround a frame's and a first window's.
	for _, size := range []int{0, 1, 16384, 16385, 65535, 70_000} {
		body := strings.Repeat("0123456", size)[:size]
		if got := p.want(p.request(http.MethodPost, path, strings.NewReader(body)), http.StatusOK, body).ContentLength; got != int64(size) {
			p.t.Errorf("a length of %d came back as %d", size, got)
		}
		p.want(p.request(http.MethodPost, path, io.MultiReader(strings.NewReader(body))), http.StatusOK, body)
	}
}

func (p pairing) largeBodiesCross() {
	const size = 5<<20 + 1 // more than any stream's window on the way
	noise := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	digest := func(body io.Reader) string {
		hash := sha256.New()
		count, err := io.Copy(hash, body)
		return fmt.Sprintf("%d bytes, %x, error %v", count, hash.Sum(nil), err)
	}
	response := p.begin(p.request(http.MethodPut, p.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Received", digest(r.Body))
		_, _ = io.Copy(w, noise())
	}), noise()))
	if up, down, want := response.Header.Get("Received"), digest(response.Body), digest(noise()); up != want || down != want {
		p.t.Errorf("the origin got %s\nthe client got %s\nwant %s", up, down, want)
	}
}

func (p pairing) bodiesFlowBothWaysAtOnce() {
	body, writer := p.upload()
	response := p.begin(p.request(http.MethodPost, p.stream(func(w http.ResponseWriter, r *http.Request) {
		sendNow(w, "ready")
		for word := make([]byte, 4); ; sendNow(w, strings.ToUpper(string(word))) {
			if _, err := io.ReadFull(r.Body, word); err != nil {
				fmt.Fprint(w, err)
				return
			}
		}
	}), body))
	p.wantNext(response.Body, "ready")
	for _, word := range []string{"ping", "pong", "last"} {
		_, err := io.WriteString(writer, word)
		must.Succeed(p.t, err)
		p.wantNext(response.Body, strings.ToUpper(word))
	}
	writer.Close()
	must.Succeed(p.t, check("EOF")(rig.Whole(response, nil)))
}

func (p pairing) trailersCross() {
	path := p.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "Announced")
		mirrorBody(w, r)
		w.Header().Set("Announced", r.Trailer.Get("Checksum"))
		w.Header().Set(http.TrailerPrefix+"Unannounced", "surprise")
	})
	for _, body := range []string{"some text", ""} {
		request := p.request(http.MethodPost, path, io.MultiReader(strings.NewReader(body)))
		request.Trailer = http.Header{"Checksum": {"1234"}}
		if got := p.want(request, http.StatusOK, body).Trailer; got.Get("Announced") != "1234" || got.Get("Unannounced") != "surprise" {
			p.t.Errorf("after the body %q, the trailers are %v", body, got)
		}
	}
}

func (p pairing) bodilessRepliesKeepTheirFraming() {
	if got := p.want(p.request(http.MethodHead, p.serve(hello), nil), http.StatusOK, "").ContentLength; got != int64(len("hello")) {
		p.t.Errorf("HEAD gives the length %d", got)
	}
	p.want(p.request(http.MethodHead, p.serve(func(w http.ResponseWriter, _ *http.Request) { sendNow(w, "") }), nil), http.StatusOK, "")
	for _, status := range []int{http.StatusNoContent, http.StatusResetContent, http.StatusNotModified} {
		response := p.want(p.request(http.MethodGet, p.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Etag", `"1"`)
			w.WriteHeader(status)
		}), nil), status, "")
		if response.Header.Get("Etag") != `"1"` || response.TransferEncoding != nil {
			p.t.Errorf("a %d has %v and the coding %v", status, response.Header, response.TransferEncoding)
		}
	}
	p.wantServed()
}

func (p pairing) earlyHintsCross() {
	const link = "</style.css>; rel=preload"
	hinted := make(chan struct{})
	p.ctx = httptrace.WithClientTrace(p.ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		if status != http.StatusEarlyHints || header.Get("Link") != link {
			return fmt.Errorf("the interim reply is %d %v", status, header)
		}
		close(hinted)
		return nil
	}})
	p.want(p.request(http.MethodGet, p.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Link", link)
		w.WriteHeader(http.StatusEarlyHints)
		select {
		case <-hinted:
			hello(w, r)
		case <-r.Context().Done():
		}
	}), nil), http.StatusOK, "hello")
}

// expecting is a request whose body waits for a 100, for longer than the test does.
func (p pairing) expecting(path string) (request *http.Request, continued *atomic.Bool) {
	continued = new(atomic.Bool)
	p.ctx = httptrace.WithClientTrace(p.ctx, &httptrace.ClientTrace{Got100Continue: func() { continued.Store(true) }})
	request = p.request(http.MethodPut, path, strings.NewReader("some text"))
	request.Header.Set("Expect", "100-continue")
	return request, continued
}

func (p pairing) expectationIsMet() {
	for _, path := range []string{p.serve(mirrorBody), p.stream(mirrorBody)} {
		request, continued := p.expecting(path)
		if p.want(request, http.StatusOK, "some text"); !continued.Load() {
			p.t.Errorf("no 100 came for %s", path)
		}
	}
	p.wantServed()
}

func (p pairing) expectationIsRefused() {
	request, continued := p.expecting(p.stream(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	if p.want(request, http.StatusForbidden, ""); continued.Load() {
		p.t.Error("a 100 came, though the origin sent none")
	}
	p.another().wantServed()
}

func (p pairing) cookiesCross() {
	baked := []string{"a=1; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "b=2"}
	request := p.request(http.MethodGet, p.serve(func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Set-Cookie"] = baked
		fmt.Fprintf(w, "%q", r.Header["Cookie"])
	}), nil)
	// An HTTP/2 client sends each crumb as a field, and an HTTP/1.1 origin must get one line.
	request.Header.Set("Cookie", "a=1; b=2; c=3")
	if got := p.want(request, http.StatusOK, `["a=1; b=2; c=3"]`).Header["Set-Cookie"]; !slices.Equal(got, baked) {
		p.t.Errorf("the cookies set are %q", got)
	}
}

func (p pairing) headersAreLimited() {
	var arrivals atomic.Int32
	path := p.serve(func(w http.ResponseWriter, r *http.Request) {
		arrivals.Add(1)
		w.Header()["Filler"] = r.Header["Filler"]
	})
	// This is within the limit, and fills several frames even when compressed.
	large := slices.Repeat([]string{strings.Repeat("~", 4000)}, 10)
	request := p.request(http.MethodGet, path, nil)
	request.Header["Filler"] = large
	if got := p.want(request, http.StatusOK, "").Header["Filler"]; !slices.Equal(got, large) {
		p.t.Errorf("%d large fields came back as %.20q", len(large), got)
	}

	request = p.request(http.MethodGet, path, nil)
	request.Header["Filler"] = slices.Repeat([]string{"x"}, 101)
	if got := p.begin(request).StatusCode; got != http.StatusRequestHeaderFieldsTooLarge || arrivals.Load() != 1 {
		p.t.Errorf("too many fields got %d, and the origin saw %d requests", got, arrivals.Load())
	}
	p.another().wantServed()
}

func (p pairing) requestsRunTogether() {
	const count = 20
	var arrivals atomic.Int32
	all := make(chan struct{})
	path := p.serve(func(w http.ResponseWriter, r *http.Request) {
		if arrivals.Add(1) == count {
			close(all)
		}
		select {
		case <-all:
			mirrorBody(w, r)
		case <-p.ctx.Done():
		}
	})
	var clients sync.WaitGroup
	for i := range count {
		body := strings.Repeat(fmt.Sprint(i, " "), 1000)
		conn, request := p.another().conn, p.request(http.MethodPost, path, strings.NewReader(body))
		clients.Go(func() {
			if err := check(body)(rig.Whole(conn.RoundTrip(request))); err != nil {
				p.t.Errorf("request %d: %v", i, err)
			}
		})
	}
	clients.Wait()
}

func (p pairing) eachRequestRoutesByItsAuthority() {
	path := p.serve(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.RequestURI, r.ProtoMajor, r.TLS != nil)
	}) + "?a=%2f&b"
	for _, p.back = range append([]rig.Protocol{p.back}, rig.Protocols...) {
		p.want(p.request(http.MethodGet, path, nil), http.StatusOK, fmt.Sprintln(p.back.Name+".test", path, p.back.Major, p.back.Secure))
	}
	stray := p.request(http.MethodGet, path, nil)
	stray.Host = "unknown.test"
	if got := p.begin(stray).StatusCode; got != http.StatusNotFound {
		p.t.Errorf("an unknown host got %d", got)
	}
}
