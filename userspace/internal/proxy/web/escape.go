package web

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A charset is the bytes that mean nothing but themselves in one place. The others are percent-encoded there.
type charset [256]bool

const unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"

var (
	inField        = charsetWhere(func(c byte) bool { return c >= ' ' && c != 0x7f || c == '\t' })
	inURL          = charsetWhere(func(c byte) bool { return c > ' ' && c != 0x7f }) // of text that is a URL's already
	inTarget       = charsetWhere(func(c byte) bool { return c > ' ' && c < 0x7f && c != '#' })
	inAuthority    = charsetOf(unreserved + ":[]")
	inPath         = charsetOf(unreserved + "/:@!$&'()*+,;=")
	inSegment      = charsetOf(unreserved + "@!$&'()*+,=")
	inValue        = charsetOf(unreserved + "/:@,=")
	inRelativePath = charsetOf(unreserved + "/@!$&'()*+,;=") // a colon would make a scheme
)

func charsetWhere(holds func(byte) bool) (set charset) {
	for c := range set {
		set[c] = holds(byte(c))
	}
	return set
}

func charsetOf(members string) charset {
	return charsetWhere(func(c byte) bool { return slices.Contains([]byte(members), c) })
}

// escapeFrom percent-encodes text[start:] in place.
func escapeFrom(text []byte, start int, plain *charset) []byte {
	const digits = "0123456789ABCDEF"
	for start < len(text) && plain[text[start]] {
		start++
	}
	end := len(text)
	for _, c := range text[start:end] {
		if plain[c] {
			text = append(text, c)
		} else {
			text = append(text, '%', digits[c>>4], digits[c&0xf])
		}
	}
	return append(text[:start], text[end:]...)
}

// appendVisible appends the client's text with spaces and control bytes percent-encoded, so that
// it cannot end a field, whichever protocol let it in.
func appendVisible(text, untrusted []byte) []byte {
	return escapeFrom(append(text, untrusted...), len(text), &inURL)
}

// expand returns a header's value, in x.scratch. What a placeholder yields is never expanded again.
func (x *exchange) expand(template config.Template) []byte {
	x.scratch = x.appendField(x.scratch[:0], template)
	return trimField(x.scratch)
}

func trimField(value []byte) []byte { return bytes.Trim(value, " \t") }

func (x *exchange) appendField(text []byte, template config.Template) []byte {
	for i := range template {
		start, part := len(text), &template[i]
		text = x.appendValue(text, *part)
		if isURLText(part.Placeholder) {
			text = escapeFrom(text, start, &inURL)
		} else if part.Placeholder != config.Literal {
			text = escapeFrom(text, start, &inField)
		}
	}
	return text
}

// isURLText reports whether the placeholder's value is spelled as in a URL already.
func isURLText(p config.Placeholder) bool {
	return config.Client <= p && p <= config.CurrentQuerySuffix
}

// expandURL returns a URL or a target, in x.scratch. No value can end the part of it that it lands in.
func (x *exchange) expandURL(template config.Template) []byte {
	url := x.scratch[:0]
	for i := range template {
		start, part := len(url), &template[i]
		url = x.appendValue(url, *part)
		if part.Placeholder != config.Literal && len(url) > start {
			if !isURLText(part.Placeholder) && url[start] != '/' && endsInWholeHost(url[:start], template[i+1:]) {
				url, start = slices.Insert(url, start, '/'), start+1 // or ".evil.example" would name another host
			}
			url = escapeFrom(url, start, charsetAfter(url[:start], part.Placeholder, url[start]))
		}
	}
	x.scratch = url
	return url
}

// charsetAfter chooses for a value that begins with first, and follows so much of a URL.
func charsetAfter(url []byte, p config.Placeholder, first byte) *charset {
	isPath := p == config.Group || p == config.CurrentPath
	_, query, inQuery := bytes.Cut(url, []byte("?"))
	parameter := query[bytes.LastIndexByte(query, '&')+1:]
	switch {
	case inQuery && isURLText(p) && bytes.IndexByte(parameter, '=') < 0:
		return &inURL // whole parameters
	case inQuery:
		return &inValue
	case len(url) == 0 && p == config.AuthField:
		return &inURL // a whole URL, from a server that we trust
	case isURLText(p) && (first == '/' || first == '?'):
		return &inURL
	case isPath && first == '/':
		return &inPath
	case endsInAuthority(url):
		return &inAuthority
	case isURLText(p):
		return &inURL
	case isPath && len(url) > 0:
		return &inPath
	case isPath:
		return &inRelativePath
	default:
		return &inSegment
	}
}

// endsInWholeHost reports whether the operator has written all of a host, so that a value between url and rest starts the path.
func endsInWholeHost(url []byte, rest config.Template) bool {
	if len(rest) > 0 && rest[0].Placeholder == config.Literal && strings.IndexByte(".-", rest[0].Text[0]) >= 0 {
		return false
	}
	return endsInAuthority(url) && bytes.ContainsAny(url, ".]") && strings.IndexByte(".-:", url[len(url)-1]) < 0 && bytes.IndexByte(url, '?') < 0
}

func endsInAuthority(url []byte) bool {
	scheme, authority, found := bytes.Cut(url, []byte("//"))
	return found && bytes.IndexByte(scheme, '/') < 0 && bytes.IndexByte(authority, '/') < 0
}
