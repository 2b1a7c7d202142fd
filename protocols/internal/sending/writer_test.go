package sending_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	unknown = message.UnknownLength
	broken  = "broken"
)

// Each version of HTTP has a row here, and so passes every case.
var versions = map[string]struct {
	serve  func(message.Handler, net.Listener) error
	enable func(*http.Protocols, bool)
}{
	"HTTP1": {func(h message.Handler, l net.Listener) error { return (&http1.Server{Handler: h}).Serve(l) }, (*http.Protocols).SetHTTP1},
	"HTTP2": {func(h message.Handler, l net.Listener) error { return (&http2.Server{Handler: h}).Serve(l) }, (*http.Protocols).SetUnencryptedHTTP2},
}

// A step is one thing that a handler does.
type step func(message.ResponseWriter, *message.Request) error

func header(pairs []string) (h message.Header) {
	for pair := range slices.Chunk(pairs, 2) {
		h.Add(pair[0], pair[1])
	}
	return h
}

func head(status int, length int64, fields ...string) step {
	return func(w message.ResponseWriter, _ *message.Request) error {
		return w.WriteHead(&message.Response{Status: status, Length: length, Header: header(fields)})
	}
}

func write(text string) step {
	return func(w message.ResponseWriter, _ *message.Request) error {
		_, err := io.WriteString(w, text)
		return err
	}
}

func trailer(fields ...string) step {
	return func(w message.ResponseWriter, _ *message.Request) error {
		return w.WriteTrailer(new(header(fields)))
	}
}

func flush(w message.ResponseWriter, _ *message.Request) error { return w.Flush() }

func abort(w message.ResponseWriter, _ *message.Request) error {
	w.Abort()
	return nil
}

func cancel(_ message.ResponseWriter, r *message.Request) error {
	r.Cancel(errors.New("on purpose"))
	return nil
}

func becomeGet(_ message.ResponseWriter, r *message.Request) error {
	r.Method = http.MethodGet
	return nil
}

var cases = map[string]struct {
	method string
	steps  []step
	want   string // what the client sees
	fault  string // part of the error that the last step gets
}{
	"nothing written":  {want: "200 Content-Length=0 Date=now"},
	"no head":          {steps: []step{flush, write("a"), write("b")}, want: "200 Date=now body=ab"},
	"a length":         {steps: []step{head(404, 2), write("a"), write("b")}, want: "404 Content-Length=2 Date=now body=ab"},
	"any negative one": {steps: []step{head(999, -2), write("ab")}, want: "999 Date=now body=ab"},

	"HEAD":                {method: "HEAD", steps: []step{head(200, 2), write("abc")}, want: "200 Content-Length=2 Date=now"},
	"HEAD without length": {method: "HEAD", steps: []step{write("ab")}, want: "200 Date=now"},
	"HEAD edited":         {method: "HEAD", steps: []step{becomeGet, head(200, 2)}, want: "200 Content-Length=2 Date=now"},
	"204":                 {steps: []step{head(204, 2), write("ab")}, want: "204 Date=now"},
	"205":                 {steps: []step{head(205, 2), write("ab")}, want: "205 Content-Length=0 Date=now"},
	"304":                 {steps: []step{head(304, 2), write("a")}, want: "304 Content-Length=2 Date=now"},
	"304 of zero":         {steps: []step{head(304, 0)}, want: "304 Date=now"},
	"CONNECT accepted":    {method: "CONNECT", steps: []step{head(200, 0), write("ab")}, want: "200 Date=now body=ab"},
	"CONNECT declined":    {method: "CONNECT", steps: []step{head(403, 2), write("ab")}, want: "403 Content-Length=2 Date=now body=ab"},

	"informational": {steps: []step{head(102, 0), head(103, 2, "Link", "a"), write("ab")}, want: "102 103 Link=a 200 Date=now body=ab"},
	"its own date":  {steps: []step{head(204, 0, "date", "then")}, want: "204 Date=then"},
	"a bad date":    {steps: []step{head(204, 0, "Date", "\n")}, want: "204 Date=now"},
	"forbidden fields": {
		steps: []step{head(200, 0, "A", "1", "Content-Length", "9", "Transfer-Encoding", "gzip", "Connection", "a", "Keep-Alive", "a",
			"Proxy-Connection", "a", "TE", "a", "Upgrade", "a", "Host", "a", "Expect", "a", "B", "1\r\nC: 2", "D\r\nE", "1", "", "1", "A", "2")},
		want: "200 A=1,2 Content-Length=0 Date=now",
	},

	"a trailer":         {steps: []step{head(200, unknown, "Trailer", "A"), write("ab"), trailer("A", "1", "Host", "a")}, want: "200 Date=now body=ab A=1"},
	"a trailer on HEAD": {method: "HEAD", steps: []step{head(200, unknown), trailer("A", "1")}, want: "200 Date=now"},

	"a second head":   {steps: []step{head(204, 0), head(200, 0)}, want: "204 Date=now", fault: "written already"},
	"a late 1xx":      {steps: []step{write("a"), head(103, 0)}, want: "200 Date=now body=a", fault: "written already"},
	"after the end":   {steps: []step{trailer(), write("a")}, want: "200 Date=now", fault: "has ended"},
	"status 99":       {steps: []step{head(99, 0)}, want: broken, fault: "status"},
	"status 101":      {steps: []step{head(101, 0)}, want: broken, fault: "status"},
	"status 1000":     {steps: []step{head(1000, 0)}, want: broken, fault: "status"},
	"too long":        {steps: []step{head(200, 2), write("a"), write("bc")}, want: broken, fault: "longer"},
	"too short":       {steps: []step{head(200, 2), write("a")}, want: broken},
	"ended too short": {steps: []step{head(200, 2), trailer()}, want: broken, fault: "shorter"},
	"aborted":         {steps: []step{write("a"), abort, flush}, want: broken, fault: "aborted"},

	"cancelled before the head": {steps: []step{cancel}, want: broken},
	"cancelled in a stream":     {steps: []step{write("a"), cancel}, want: broken},
	"cancelled once whole":      {steps: []step{head(200, 1), write("a"), cancel}, want: "200 Content-Length=1 Date=now body=a"},
}

func TestEveryVersionKeepsTheSameRules(t *testing.T) {
	for versionName, version := range versions {
		for name, c := range cases {
			t.Run(versionName+"/"+name, func(t *testing.T) {
				faults := make(chan error, 1)
				handler := message.HandlerFunc(func(w message.ResponseWriter, r *message.Request) {
					var err error
					for _, step := range c.steps {
						if err != nil {
							t.Errorf("an early step failed: %v", err)
						}
						err = step(w, r)
					}
					faults <- err
				})
				listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
				defer listener.Close()
				go func() { _ = version.serve(handler, listener) }()

				protocols := new(http.Protocols)
				version.enable(protocols, true)
				if got := ask(t, protocols, cmp.Or(c.method, http.MethodGet), listener.Addr().String()); got != c.want {
					t.Errorf("the client saw %q, want %q", got, c.want)
				}
				if err := <-faults; (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) {
					t.Errorf("the handler got %v, want %q", err, c.fault)
				}
			})
		}
	}
}

// ask describes the reply as the standard library's client sees it.
func ask(t *testing.T, protocols *http.Protocols, method, address string) string {
	ctx, stop := context.WithTimeout(t.Context(), must.Patience)
	defer stop()
	conn := must.Get((&http.Transport{Protocols: protocols}).NewClientConn(ctx, "http", address))
	defer conn.Close()

	var seen []string
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, fields textproto.MIMEHeader) error {
		seen = append(append(seen, fmt.Sprint(status)), describe(fields)...)
		return nil
	}})
	response, err := conn.RoundTrip(must.Get(http.NewRequestWithContext(ctx, method, "http://"+address, nil)))
	var body []byte
	if err == nil {
		defer response.Body.Close()
		// Over HTTP/2 this client misses the body of a 304 that has a length, though RFC 9113 allows one.
		if response.StatusCode != http.StatusNotModified {
			body, err = io.ReadAll(response.Body)
		}
	}
	if ctx.Err() != nil {
		t.Fatal("the reply never ended")
	} else if err != nil {
		return broken
	}
	seen = append(append(seen, fmt.Sprint(response.StatusCode)), describe(response.Header)...)
	if len(body) > 0 {
		seen = append(seen, "body="+string(body))
	}
	return strings.Join(append(seen, describe(response.Trailer)...), " ")
}

func describe(fields map[string][]string) (words []string) {
	for name, values := range fields {
		value := strings.Join(values, ",")
		if date, err := http.ParseTime(value); err == nil && time.Since(date).Abs() < time.Hour {
			value = "now"
		}
		words = append(words, name+"="+value)
	}
	slices.Sort(words)
	return words
}
