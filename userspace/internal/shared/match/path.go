package match

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A path is an entry of the key "path" or "exact_path".
type path struct {
	label  string
	text   string // a prefix has no slash at its end, so the root is ""
	folded string
	exact  bool
}

func newPathPrefix(written string) *path { return newPath(written, written, false) }

func newExactPath(written string) *path { return newPath("="+written, written, true) }

func newPath(label, written string, exact bool) *path {
	written = strings.ReplaceAll(written, `\`, "/")
	var text string
	for segment := range strings.FieldsFuncSeq(written, func(c rune) bool { return c == '/' }) {
		text += "/" + segment
	}
	if exact && strings.HasSuffix(written, "/") {
		text += "/"
	}
	return &path{label, text, string(AppendFolded(nil, []byte(text))), exact}
}

func fits[T string | []byte](requested T, text string, exact bool) bool {
	n := len(text)
	return len(requested) >= n && (len(requested) == n || !exact && requested[n] == '/') && string(requested[:n]) == text
}

func (p *path) Holds(r *Request) bool {
	if r.Folded != nil {
		return fits(r.Folded, p.folded, p.exact)
	}
	return fits(r.Path, p.text, p.exact)
}

func (p *path) Covers(other Matcher) bool {
	switch inner := other.(type) {
	case *path:
		return (inner.exact || !p.exact) && fits(inner.text, p.text, p.exact)
	case *pathRegexp:
		return !p.exact && strings.HasPrefix(inner.start, p.text+"/")
	}
	return false
}

func (p *path) Excludes(other Matcher) bool {
	another, ok := other.(*path)
	return ok && !p.Covers(another) && !another.Covers(p)
}

func (p *path) Label() string { return p.label }

func (*path) Traits() Traits { return ReadsPath | HeedsCase }

// Segments returns how many segments of the request's path strip_prefix removes: those of the longest
// prefix that holds, or else of the exact path.
func (a All) Segments(r *Request) (segments int) {
	for _, key := range a {
		if _, isPath := key[0].(*path); !isPath {
			continue
		}
		for _, entry := range key {
			if entry.Holds(r) {
				segments = max(segments, strings.Count(strings.TrimSuffix(entry.(*path).text, "/"), "/"))
			}
		}
		break
	}
	return segments
}

// AppendFolded appends one spelling for all that some server takes for the same letters. It goes through
// upper case, which joins "ſ" with "s" and "ı" with "i". Bytes that are not UTF-8 stay.
func AppendFolded(folded, text []byte) []byte {
	for len(text) > 0 {
		letter, width := utf8.DecodeRune(text)
		if letter == utf8.RuneError {
			folded = append(folded, text[:width]...)
		} else {
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(letter)))
		}
		text = text[width:]
	}
	return folded
}
