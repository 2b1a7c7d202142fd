package compress

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
)

// minLength is the size below which a coding's own framing eats the gain.
const minLength = 256

var (
	// textTypes compress well, though their names do not say so.
	textTypes = []string{
		"application/json", "application/javascript", "application/x-javascript", "application/xml",
		"application/x-ndjson", "application/yaml", "application/wasm", "application/vnd.ms-fontobject",
		"font/otf", "font/ttf", "image/bmp", "image/x-icon", "image/vnd.microsoft.icon",
	}
	// byteFields describe a body's exact bytes, so a reply that has one must stay as it is.
	byteFields = []string{"Content-Encoding", "Content-Range", "Content-Digest", "Repr-Digest", "Digest", "Content-MD5"}
)

// Suits reports whether a reply may be compressed, and is likely to gain by it.
func Suits(head *message.Response) bool {
	switch head.Status {
	case http.StatusNoContent, http.StatusResetContent, http.StatusPartialContent, http.StatusNotModified:
		return false
	}
	header := &head.Header
	return (head.Length == message.UnknownLength || head.Length >= minLength) &&
		isCompressible(header.Get("Content-Type")) && !slices.ContainsFunc(byteFields, header.Has) && !Forbidden(header)
}

// Forbidden reports whether a request or a reply says no-transform.
func Forbidden(header *message.Header) bool { return lists(header, "Cache-Control", "no-transform") }

func isCompressible(contentType []byte) bool {
	name, _, _ := bytes.Cut(contentType, []byte(";"))
	name = trim(name)
	family, _, _ := bytes.Cut(name, []byte("/"))
	suffix := name[max(bytes.LastIndexByte(name, '+'), 0):]
	const grpc = "application/grpc"
	if isWord(name, "text/event-stream") || isWord(name[:min(len(name), len(grpc))], grpc) {
		return false
	}
	return isWord(family, "text") || isWord(suffix, "+json") || isWord(suffix, "+xml") ||
		slices.ContainsFunc(textTypes, func(textType string) bool { return isWord(name, textType) })
}

// Vary tells caches that the reply depends on Accept-Encoding, unless it says so already.
func Vary(header *message.Header) {
	if !lists(header, "Vary", "Accept-Encoding") && !lists(header, "Vary", "*") {
		header.Add("Vary", "Accept-Encoding")
	}
}

// Describe makes head that of the encoded body, whose length and byte ranges nobody knows yet.
func Describe(head *message.Response, coding string) {
	head.Length = message.UnknownLength
	head.Header.Add("Content-Encoding", coding)
	head.Header.Delete("Accept-Ranges")
	weakenTag(&head.Header)
}

// Revalidate gives a 304 the tag that the client holds, if that is one that Describe weakened.
// A cache refreshes no stored reply by a strong tag that it does not have (RFC 9111, section 4.3.4).
func Revalidate(reply *message.Header, ifNoneMatch []byte) {
	tag := reply.Get("ETag")
	if i := bytes.Index(ifNoneMatch, tag); i > 0 && bytes.HasSuffix(ifNoneMatch[:i], []byte("W/")) {
		weakenTag(reply)
		Vary(reply)
	}
}

func weakenTag(header *message.Header) {
	var room [128]byte
	for i, field := range header.Fields {
		if field.Is("ETag") && !bytes.HasPrefix(field.Value, []byte("W/")) {
			header.Fields[i].Value = header.Keep(append(append(room[:0], "W/"...), field.Value...))
		}
	}
}

// lists reports whether any field of the name has word in its comma-separated value.
func lists(header *message.Header, name, word string) bool {
	for _, field := range header.Fields {
		if !field.Is(name) {
			continue
		}
		for entry := range bytes.SplitSeq(field.Value, []byte(",")) {
			if isWord(trim(entry), word) {
				return true
			}
		}
	}
	return false
}
