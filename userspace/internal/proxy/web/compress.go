package web

import (
	"net/http"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/compress"
)

// chooseCoding reads what the client accepts, before request_headers can change it.
func (x *exchange) chooseCoding() {
	r := x.request
	x.coding = ""
	if !x.route.Compress || r.Method == http.MethodHead || compress.Forbidden(&r.Header) {
		return
	}
	x.scratch = x.scratch[:0]
	for _, field := range r.Header.Fields {
		if field.Is("Accept-Encoding") {
			x.scratch = append(append(x.scratch, field.Value...), ',')
		}
	}
	x.coding = compress.Choose(x.scratch)
}

// passCompressed is pass on a route with compress, for the replies that stay plain too.
func (x *exchange) passCompressed(head *message.Response, body content) error {
	if head.Status == http.StatusNotModified && x.coding != "" {
		compress.Revalidate(&head.Header, x.request.Header.Get("If-None-Match"))
	}
	if !compress.Suits(head) {
		return x.pass(head, body)
	}
	compress.Vary(&head.Header)
	if x.coding == "" {
		return x.pass(head, body)
	}
	encoder := compress.NewEncoder(x.coding, body, x.request)
	defer encoder.Release()
	compress.Describe(head, x.coding)
	x.encoded = encodedContent{body, encoder}
	return x.pass(head, &x.encoded)
}

// An encodedContent is a body with its bytes taken from an encoder, and its trailer left alone.
type encodedContent struct {
	content
	encoder *compress.Encoder
}

func (c *encodedContent) Next() ([]byte, error) { return c.encoder.Next() }
