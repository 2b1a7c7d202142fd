package message

import (
	"bufio"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/protocols/internal/grammar"
)

// maxHeldBody is how much of a body the adapter holds back, to learn its type and perhaps its length.
const maxHeldBody = 4 << 10

// FromHTTP runs a handler written for package net/http. It allocates freely, so it suits cold paths.
//
// Flushing, 1xx replies, trailers and http.ErrAbortHandler work as they do there, and the request's
// body stays readable while the response is written. Hijack works only after WriteHeader with a 101,
// or with a 2xx to CONNECT, and the stream is closed when the handler returns.
func FromHTTP(handler http.Handler) Handler {
	return HandlerFunc(func(w ResponseWriter, r *Request) {
		request, err := toHTTP(r)
		if err != nil {
			_ = w.WriteHead(&Response{Status: http.StatusBadRequest}) // nothing more is sent either way
			return
		}
		defer func() {
			if value := recover(); value == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so
				w.Abort()
			} else if value != nil {
				panic(value)
			}
		}()
		writer := &httpWriter{to: w, method: r.Method, header: http.Header{}}
		handler.ServeHTTP(writer, request)
		if r.Err() != nil {
			w.Abort() // a handler that was cancelled has given up, so what it left is not a whole answer
			return
		}
		writer.finish()
	})
}

func toHTTP(r *Request) (*http.Request, error) {
	request := &http.Request{
		Method: r.Method, RequestURI: string(r.Target), Host: string(r.Host), Proto: r.Version.String(),
		Header: http.Header{}, ContentLength: r.Length, Body: http.NoBody,
	}
	request.ProtoMajor, request.ProtoMinor, _ = http.ParseHTTPVersion(request.Proto)
	var err error
	if r.Method == http.MethodConnect {
		request.URL = &url.URL{Host: request.RequestURI}
	} else if request.URL, err = url.ParseRequestURI(request.RequestURI); err != nil {
		return nil, err
	}
	copyToHTTP(request.Header, &r.Header)
	if len(r.Upgrade) > 0 {
		request.Header.Set("Connection", "Upgrade")
		request.Header.Set("Upgrade", string(r.Upgrade))
	}
	if r.AcceptsTrailers {
		request.Header.Set("Te", "trailers")
	}
	if r.Body != nil {
		request.Trailer = http.Header{}
		request.Body = &httpBody{r.Body, request.Trailer}
	}
	ctx := r.Context()
	if r.Peer != nil {
		request.TLS = r.Peer.TLS
		if r.Peer.Remote.IsValid() {
			request.RemoteAddr = r.Peer.Remote.String()
			ctx = context.WithValue(ctx, http.LocalAddrContextKey, net.TCPAddrFromAddrPort(r.Peer.Local))
		}
	}
	return request.WithContext(ctx), nil
}

func copyToHTTP(to http.Header, from *Header) {
	for _, field := range from.Fields {
		to.Add(string(field.Name), string(field.Value))
	}
}

// An httpBody fills in its request's trailer when it ends.
type httpBody struct {
	body    Body
	trailer http.Header
}

func (b *httpBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if errors.Is(err, io.EOF) && len(b.trailer) == 0 && b.body.Trailer() != nil {
		copyToHTTP(b.trailer, b.body.Trailer())
	}
	return n, err
}

func (*httpBody) Close() error { return nil }

// An httpWriter is an http.ResponseWriter that writes to ours.
type httpWriter struct {
	to       ResponseWriter
	method   string
	header   http.Header
	head     *Response // the final head, once WriteHeader has fixed it
	sniff    bool      // the handler left the content type open
	held     []byte
	sent     bool
	hijacked bool
}

func (w *httpWriter) Header() http.Header { return w.header }

func (w *httpWriter) WriteHeader(status int) {
	if w.head != nil {
		return
	}
	head := &Response{Status: status, Length: UnknownLength, Upgrade: []byte(w.header.Get("Upgrade"))}
	if length, err := strconv.ParseUint(w.header.Get("Content-Length"), 10, 63); err == nil {
		head.Length = int64(length)
	}
	for _, name := range slices.Sorted(maps.Keys(w.header)) {
		if !strings.HasPrefix(name, http.TrailerPrefix) && grammar.Lookup([]byte(name)).EndToEnd() {
			for _, value := range w.header[name] {
				head.Header.Add(name, value)
			}
		}
	}
	if status < http.StatusOK && status != http.StatusSwitchingProtocols {
		_ = w.to.WriteHead(head) // the next write reports a failure
		return
	}
	_, typed := w.header["Content-Type"]
	w.head, w.sniff = head, !typed && !head.Header.Has("Content-Encoding")
}

func (w *httpWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.sent {
		return w.to.Write(p)
	}
	w.held = append(w.held, p[:min(len(p), maxHeldBody)]...)
	if len(w.held) < maxHeldBody {
		return len(p), nil
	}
	if err := w.sendHeld(); err != nil {
		return 0, err
	}
	if len(p) > maxHeldBody {
		n, err := w.to.Write(p[maxHeldBody:])
		return maxHeldBody + n, err
	}
	return len(p), nil
}

func (w *httpWriter) sendHeld() error {
	if w.sent {
		return nil
	}
	w.sent = true
	if w.sniff && len(w.held) > 0 {
		w.head.Header.Add("Content-Type", http.DetectContentType(w.held))
	}
	if err := w.to.WriteHead(w.head); err != nil {
		return err
	}
	_, err := w.to.Write(w.held)
	return err
}

// Flush implements http.Flusher.
func (w *httpWriter) Flush() { _ = w.FlushError() }

// FlushError serves http.ResponseController.
func (w *httpWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	if err := w.sendHeld(); err != nil {
		return err
	}
	return w.to.Flush()
}

// EnableFullDuplex serves http.ResponseController. Every exchange is full duplex already.
func (*httpWriter) EnableFullDuplex() error { return nil }

// Hijack implements http.Hijacker.
func (w *httpWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.head == nil || w.sent {
		return nil, nil, errors.New("call WriteHeader with a 101, or a 2xx to CONNECT, just before Hijack")
	}
	conn, err := w.to.Takeover(w.head)
	if err != nil {
		return nil, nil, err
	}
	w.sent, w.hijacked = true, true
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

func (w *httpWriter) finish() {
	if w.hijacked {
		return
	}
	w.WriteHeader(http.StatusOK)
	trailer := w.trailer()
	// A handler may answer HEAD without writing, which says nothing of the length.
	measured := !w.sent && len(trailer.Fields) == 0 && (len(w.held) > 0 || w.method != http.MethodHead)
	if measured && w.head.Length == UnknownLength {
		w.head.Length = int64(len(w.held))
	}
	if w.sendHeld() == nil && len(trailer.Fields) > 0 {
		_ = w.to.WriteTrailer(trailer) // a failure has aborted the exchange
	}
}

// trailer collects the fields that were announced, and those marked with http.TrailerPrefix.
func (w *httpWriter) trailer() *Header {
	announced := map[string]bool{}
	for name := range strings.SplitSeq(strings.Join(w.header["Trailer"], ","), ",") {
		announced[http.CanonicalHeaderKey(strings.TrimSpace(name))] = true
	}
	trailer := new(Header)
	for _, key := range slices.Sorted(maps.Keys(w.header)) {
		if name, marked := strings.CutPrefix(key, http.TrailerPrefix); marked || announced[key] {
			for _, value := range w.header[key] {
				trailer.Add(name, value)
			}
		}
	}
	return trailer
}
