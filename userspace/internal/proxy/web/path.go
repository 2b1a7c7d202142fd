package web

import (
	"bytes"
	"encoding/hex"
	"errors"
)

// Servers disagree on what these paths mean, so no route could be sure of them.
var (
	errDotSegment = errors.New("the path has a .. segment, or a disguised . segment")
	errBadEscape  = errors.New("the path has a bad percent escape")
	errNUL        = errors.New("the path has a NUL")
	errFragment   = errors.New("the path has a fragment")
)

// isSeparator counts the backslash, because some servers and every browser do.
func isSeparator(c byte) bool { return c == '/' || c == '\\' }

// appendNormalPath appends the copy of a path that routes match: decoded once, with each run of
// separators, however spelled, as one slash, and with no plain "/./".
func appendNormalPath(normal, path []byte) ([]byte, error) {
	segment := len(normal) // where the current one starts
	for i := 0; i < len(path); {
		if path[i] == '#' {
			return normal, errFragment
		}
		c, width := decodeByte(path[i:])
		switch {
		case c == '.' && isPlainDot(path, i):
		case width == 0:
			return normal, errBadEscape
		case c == 0:
			return normal, errNUL
		case !isSeparator(c):
			normal = append(normal, c)
		case isDotSegment(normal[segment:]):
			return normal, errDotSegment
		case i == 0 || len(normal) > segment:
			normal = append(normal, '/')
			segment = len(normal)
		}
		i += width
	}
	if isDotSegment(normal[segment:]) {
		return normal, errDotSegment
	}
	return normal, nil
}

// isPlainDot reports whether path[i] is a "." segment that every server reads as one: unescaped, between real slashes.
func isPlainDot(path []byte, i int) bool {
	return path[i] == '.' && i > 0 && path[i-1] == '/' && (i+1 == len(path) || path[i+1] == '/')
}

// appendWithoutParameters appends a path with each segment cut at its first ";".
func appendWithoutParameters(bare, path []byte) []byte {
	inParameters := false
	for _, c := range path {
		inParameters = c == ';' || inParameters && c != '/'
		repeatedSlash := c == '/' && bytes.HasSuffix(bare, []byte("/"))
		if !inParameters && !repeatedSlash {
			bare = append(bare, c)
		}
	}
	return bare
}

// isDotSegment disregards parameters, as servlet containers do: to them "..;x" is "..".
func isDotSegment(segment []byte) bool {
	if len(segment) == 0 || segment[0] != '.' {
		return false
	}
	name, _, _ := bytes.Cut(segment, []byte(";"))
	return string(name) == "." || string(name) == ".."
}

// decodeByte returns the first byte that text spells, and the width of its spelling: 0 if that is
// a bad escape.
func decodeByte(text []byte) (c byte, width int) {
	if text[0] != '%' {
		return text[0], 1
	}
	return decodeEscape(text)
}

func decodeEscape(text []byte) (c byte, width int) {
	var decoded [1]byte
	if n, _ := hex.Decode(decoded[:], text[1:min(3, len(text))]); n == 0 {
		return 0, 0
	}
	return decoded[0], 3
}
