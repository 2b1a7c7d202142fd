// Package grammar holds the rules of RFC 9110 that every version of HTTP shares. Nothing in it
// allocates on the path of an ordinary request.
package grammar

import (
	"bytes"
	"encoding/binary"
	"net/http"
)

const alphanumerics = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

var (
	tokenBytes   = newSet(alphanumerics + "!#$%&'*+-.^_`|~")
	nameBytes    = newSet(alphanumerics + "-._~!$&'()*+,;=%")
	addressBytes = newSet("0123456789ABCDEFabcdef:.")
	digits       = newSet("0123456789")
)

type set [256]bool

func newSet(members string) *set {
	var s set
	for _, c := range []byte(members) {
		s[c] = true
	}
	return &s
}

// span counts the members of s that text starts with.
func span[Text string | []byte](s *set, text Text) int {
	for i := range len(text) {
		if !s[text[i]] {
			return i
		}
	}
	return len(text)
}

// TokenLength returns the length of the token that text starts with, or zero.
func TokenLength(text []byte) int { return span(tokenBytes, text) }

// IsToken reports whether text can be a method or the name of a field.
func IsToken[Text string | []byte](text Text) bool {
	return len(text) > 0 && span(tokenBytes, text) == len(text)
}

// IsValue reports whether text has no control character but tabs, as a field's value must.
func IsValue(text []byte) bool {
	// Cookies are long, so skip eight bytes at a time while none is below a space or is DEL.
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for len(text) >= 8 {
		word := binary.LittleEndian.Uint64(text)
		if ((word-' '*ones)|(word^0x7f*ones-ones))&^word&highs != 0 {
			break
		}
		text = text[8:]
	}
	for _, c := range text {
		if c < ' ' && c != '\t' || c == 0x7f {
			return false
		}
	}
	return true
}

// IsTarget reports whether text can stand in a request line. Like other servers it admits the
// visible characters and the UTF-8 that browsers leave unescaped, but no fragment.
func IsTarget(text []byte) bool {
	for _, c := range text {
		if c <= ' ' || c == 0x7f || c == '#' {
			return false
		}
	}
	return len(text) > 0
}

// Authority checks a host with an optional port, and returns the port or zero.
func Authority(text []byte) (port int, ok bool) {
	end := span(nameBytes, text)
	if end == 0 {
		if len(text) == 0 || text[0] != '[' {
			return 0, false
		}
		end = 2 + span(addressBytes, text[1:])
		if end == 2 || end > len(text) || text[end-1] != ']' {
			return 0, false
		}
	}
	if end == len(text) || string(text[end:]) == ":" {
		return 0, true
	}
	number, ok := Number(text[end+1:])
	if !ok || text[end] != ':' || number > 65535 {
		return 0, false
	}
	return int(number), true
}

// Number reads digits and nothing else, few enough that they cannot overflow.
func Number(text []byte) (n int64, ok bool) {
	if len(text) == 0 || len(text) > 18 || span(digits, text) != len(text) {
		return 0, false
	}
	for _, c := range text {
		n = n*10 + int64(c-'0')
	}
	return n, true
}

// Trim removes spaces and tabs from both ends.
func Trim(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}

// CutItem takes the first item, which may be empty, off a comma-separated list of tokens.
func CutItem(list []byte) (item, rest []byte) {
	item, rest, _ = bytes.Cut(list, []byte{','})
	return Trim(item), rest
}

// Is compares text in any case with a word in lower case. Unlike bytes.EqualFold it folds only ASCII,
// so that a Kelvin sign does not spell "chunked".
func Is(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != word[i] {
			return false
		}
	}
	return true
}

var methods = [...]string{
	http.MethodGet, http.MethodPost, http.MethodHead, http.MethodPut, http.MethodDelete,
	http.MethodOptions, http.MethodPatch, http.MethodConnect, http.MethodTrace,
}

// Method returns text as a string, which costs nothing for the standard methods.
func Method(text []byte) string {
	for _, method := range methods {
		if string(text) == method {
			return method
		}
	}
	return string(text)
}

// Switches reports whether a response turns its connection or stream into a byte stream.
func Switches(method string, status int) bool {
	return status == http.StatusSwitchingProtocols || method == http.MethodConnect && status/100 == 2
}
