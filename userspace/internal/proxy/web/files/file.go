package files

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxRanges bounds the seeks, and the framing, that one request can ask for. Past it, all is sent.
const maxRanges = 16

// maxRangeField holds that many of the longest ranges, and keeps padding from costing time.
const maxRangeField = 1 << 10

// conditionFields are all that http.ServeContent reads of a request's header.
var conditionFields = []string{"If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since", "If-Range", "Range"}

// A File is one form of a file: either open for one request, or a copy that requests share.
type File struct {
	entry
	mediaType string
	coding    string // empty unless this is a precompressed sibling
	varies    bool   // some sibling exists
	fallback  bool   // see OpenFallback
	proof

	reader *message.Request // of an open file
	disk   gate

	content   []byte // of a copy
	wholeHead message.Response
}

// Close releases the descriptor.
func (f *File) Close() {
	if f.file != nil {
		f.file.Close()
		f.reader.HoldDescriptors(-1)
	}
}

// ReadAt implements io.ReaderAt. Nothing reads past the size that the file had when it was opened,
// so to meet its end is to find that it has shrunk.
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if f.file == nil {
		return bytes.NewReader(f.content).ReadAt(p, offset)
	}
	if err := f.disk.enter(f.reader); err != nil {
		return 0, err
	}
	defer f.disk.leave()
	n, err := f.file.ReadAt(p, offset)
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// AnswerWhole is a cheaper Answer, which works only for a copy and a request with no condition or range.
// Nobody may change the body, or the bytes that it gives head.
func (f *File) AnswerWhole(r *message.Request, head *message.Response) (body []byte, answered bool) {
	if f.file != nil || slices.ContainsFunc(conditionFields, r.Header.Has) {
		return nil, false
	}
	head.Status, head.Length = f.wholeHead.Status, f.wholeHead.Length
	head.Header.Fields = append(head.Header.Fields, f.wholeHead.Header.Fields...)
	return f.content, true
}

// Answer weighs the conditions and ranges of a GET or HEAD, fills in head, and calls send once. The
// body is nil for HEAD, 304, 412 and 416, and is valid until send returns.
func (f *File) Answer(r *message.Request, head *message.Response, send func(body io.Reader)) {
	size, modified := f.info.Size(), f.info.ModTime()
	w := &answer{head: head, send: send, size: size, whole: f.fallback, header: http.Header{
		"Content-Type": {f.mediaType},
		"Etag":         {f.entityTag()},
	}}
	if f.coding != "" {
		w.header.Set("Content-Encoding", f.coding)
	}
	if f.varies {
		w.header.Set("Vary", "Accept-Encoding")
	}
	if f.fallback {
		modified = time.Time{}
		w.header.Set("Cache-Control", "no-cache")
	}
	http.ServeContent(w, f.conditions(r), "", modified, io.NewSectionReader(f, 0, size))
	if !w.sent {
		send(nil)
	}
}

func (f *File) entityTag() string {
	tag := fmt.Sprintf("%x-%x", f.info.ModTime().UnixNano(), f.info.Size())
	if f.coding != "" {
		tag += "-" + f.coding
	}
	return `"` + tag + `"`
}

// conditions returns as much of the request as http.ServeContent reads.
func (f *File) conditions(r *message.Request) *http.Request {
	header := http.Header{}
	for _, name := range conditionFields {
		var lines []string
		for _, field := range r.Header.Fields {
			if field.Is(name) {
				lines = append(lines, string(field.Value))
			}
		}
		header.Set(name, strings.Join(lines, ","))
	}
	if r.Method != http.MethodGet || f.fallback || !f.honours(header.Get("Range")) {
		header.Del("Range")
	}
	return &http.Request{Method: r.Method, Header: header}
}

// emptySuffix finds a range of the last zero bytes.
var emptySuffix = regexp.MustCompile(`[=,]\s*-\s*0+\s*(,|$)`)

// honours ignores other units, as RFC 9110, section 14.2, demands; several ranges of a sibling, whose
// Content-Encoding would seem to describe the multipart body; and ranges of no bytes, to which
// http.ServeContent gives a Content-Range that ends before it starts.
func (f *File) honours(ranges string) bool {
	count := strings.Count(ranges, ",") + 1
	return strings.HasPrefix(ranges, "bytes=") && len(ranges) <= maxRangeField && count <= maxRanges && (count == 1 || f.coding == "") &&
		f.info.Size() > 0 && !emptySuffix.MatchString(ranges)
}

// An answer is the http.ResponseWriter that learns what http.ServeContent has decided.
type answer struct {
	header http.Header
	size   int64
	whole  bool // ranges are not offered
	head   *message.Response
	send   func(body io.Reader)
	sent   bool
}

func (a *answer) Header() http.Header { return a.header }

func (a *answer) WriteHeader(status int) {
	a.head.Status, a.head.Length = status, message.UnknownLength
	if a.whole {
		a.header.Del("Accept-Ranges")
	}
	switch status {
	case http.StatusOK:
		a.head.Length = a.size
	case http.StatusPartialContent:
		a.head.Length, _ = strconv.ParseInt(a.header.Get("Content-Length"), 10, 64)
	}
	for _, name := range slices.Sorted(maps.Keys(a.header)) {
		// The caller words a refusal, so the fields that describe a body do not belong to it.
		if name == "Content-Range" || status < http.StatusBadRequest && name != "Content-Length" {
			a.head.Header.Add(name, a.header.Get(name))
		}
	}
}

// ReadFrom is where io.CopyN hands over the content, unread.
func (a *answer) ReadFrom(body io.Reader) (int64, error) {
	a.sent = true
	a.send(body)
	return a.head.Length, nil
}

// Write gets only the text of a refusal.
func (*answer) Write(p []byte) (int, error) { return len(p), nil }
