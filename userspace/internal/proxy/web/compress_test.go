package web

import (
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/cutwater/cutwater/internal/must"
)

const acceptGzip = "Accept-Encoding: gzip"

var longText = strings.Repeat("a line of text\n", 100)

// decoded returns the body as its Content-Encoding says to read it.
func (a answer) decoded() string {
	var body io.Reader = strings.NewReader(a.body)
	switch a.Header.Get("Content-Encoding") {
	case "gzip":
		body = must.Get(gzip.NewReader(body))
	case "zstd":
		reader := must.Get(zstd.NewReader(body, zstd.WithDecoderConcurrency(1)))
		defer reader.Close()
		body = reader
	}
	return string(must.Get(io.ReadAll(body)))
}

// obliging answers with longText, under the status and the fields that the query names.
func obliging(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	w.Header().Set("Content-Length", strconv.Itoa(len(longText)))
	for name, values := range r.URL.Query() {
		w.Header()[name] = values
	}
	if status, err := strconv.Atoi(r.FormValue("Status")); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, longText)
}

func TestRepliesAreCompressedAsTheClientLikes(t *testing.T) {
	c := startEdge(t, `
  - {path: /off, proxy: %[1]q}
  - {path: /fixed, compress: true, respond: {status: 200, body: %[2]q}}
  - {compress: true, proxy: %[1]q, request_headers: {remove: [Accept-Encoding]}}`, origin(t, obliging), longText).dial()
	for accepted, coding := range map[string]string{"gzip": "gzip", "gzip, zstd": "zstd", "gzip;q=0": "", "br": ""} {
		for _, target := range []string{"/", "/fixed", "/?Content-Type=application/ld%2Bjson", "/?Vary=accept-encoding"} {
			a := c.get(target, "Accept-Encoding: compress", "Accept-Encoding: "+accepted)
			expect(t, "coding of "+target+" for "+accepted, a.Header.Get("Content-Encoding"), coding)
			expect(t, "body", a.decoded(), longText)
			expect(t, "Vary", strings.ToLower(strings.Join(a.Header["Vary"], ",")), "accept-encoding")
		}
	}
	expect(t, "body without compress", c.get("/off", acceptGzip).body, longText)
}

func TestSomeRepliesAreNeverCompressed(t *testing.T) {
	c := startEdge(t, `[{path: /short, compress: true, respond: {status: 200, body: short}}, {compress: true, proxy: %q}]`,
		origin(t, obliging)).dial()
	for _, query := range []string{
		"Content-Type=image/png", "Content-Type=text/event-stream", "Content-Type=application/grpc%2Bjson",
		"Content-Encoding=br", "Status=206", "Cache-Control=public,+No-Transform", "Content-Digest=x",
	} {
		expect(t, query, c.get("/?"+query, acceptGzip).body == longText, true)
	}
	expect(t, "a short body", c.get("/short", acceptGzip).body, "short")
	expect(t, "asked not to", c.get("/", acceptGzip, "Cache-Control: no-transform").body == longText, true)
	c.send("HEAD / HTTP/1.1\r\nHost: a\r\n" + acceptGzip + "\r\n\r\n")
	head := c.head()
	expect(t, "HEAD's length", head.ContentLength, int64(len(longText)))
	expect(t, "HEAD's Vary", head.Header.Get("Vary"), "Accept-Encoding")
}

func TestACompressedReplyPromisesNoExactBytes(t *testing.T) {
	c := startEdge(t, `[{compress: true, proxy: %q}]`, origin(t, obliging)).dial()
	const target = "/?Etag=%22a%22&Accept-Ranges=bytes"
	encoded, plain := c.get(target, acceptGzip).Header, c.get(target).Header
	expect(t, "encoded", encoded.Get("Etag")+encoded.Get("Accept-Ranges"), `W/"a"`)
	expect(t, "plain", plain.Get("Etag")+plain.Get("Accept-Ranges"), `"a"bytes`)
	expect(t, "weak already", c.get("/?Etag=W/%22a%22", acceptGzip).Header.Get("Etag"), `W/"a"`)
	for _, held := range []string{`W/"a"`, `"a"`} {
		expect(t, "a 304's tag", c.get(target+"&Status=304", acceptGzip, "If-None-Match: "+held).Header.Get("Etag"), held)
	}
}

func TestCompressionHoldsNothingBackAndHidesNoFailure(t *testing.T) {
	endings := make(chan string)
	e := startEdge(t, `[{compress: true, proxy: %q}]`, rawOrigin(t, func(w *wire, _ int) {
		w.request()
		w.send("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nfirst\r\n")
		w.send(<-endings)
	}))
	defer close(endings)
	for ending, whole := range map[string]bool{"0\r\nSum: 7\r\n\r\n": true, "": false} {
		c := e.dial()
		c.send("GET / HTTP/1.1\r\nHost: a\r\n" + acceptGzip + "\r\n\r\n")
		head := c.head()
		body, first := must.Get(gzip.NewReader(head.Body)), make([]byte, len("first"))
		body.Multistream(false)
		must.Get(io.ReadFull(body, first))
		expect(t, "before the upstream goes on", string(first), "first")
		endings <- ending
		_, err := io.ReadAll(body)
		expect(t, "the coding ends cleanly", err == nil, whole)
		_, err = io.ReadAll(head.Body)
		expect(t, "the body ends cleanly", err == nil, whole)
		expect(t, "the trailer came", head.Trailer.Get("Sum") == "7", whole)
	}
}
