package accesslog

import (
	"bytes"
	"encoding/hex"
)

const redacted = "REDACTED"

// secretNames are the query parameters whose values stay out of the log. A name is known in any case,
// percent-encoded, with a subscript, and inside a URL that is itself a parameter's value.
type secretNames []string

// appendRedacted adds url through escape, without the secret values. A value is taken to last until
// the next "&", which is as far as any server reads it.
func (names secretNames) appendRedacted(b, url []byte, escape func(b, text []byte) []byte) []byte {
	for at := 0; len(names) > 0 && at < len(url); {
		c, size := decodeByte(url[at:])
		at += size
		if c != '?' && c != '&' && c != ';' && c != '#' {
			continue
		}
		if value, found := names.cutName(url[at:]); found {
			b = append(escape(b, url[:len(url)-len(value)]), redacted...)
			url, at = value[valueLength(value):], 0
		}
	}
	return escape(b, url)
}

// appendRedactedQuery is appendRedacted for a query without its "?". It escapes nothing.
func (names secretNames) appendRedactedQuery(b, query []byte) []byte {
	if value, found := names.cutName(query); found {
		b = append(append(b, query[:len(query)-len(value)]...), redacted...)
		query = value[valueLength(value):]
	}
	return names.appendRedacted(b, query, appendVerbatim)
}

// cutName returns what follows "name=" or "name[", if text begins with a secret name.
func (names secretNames) cutName(text []byte) (value []byte, found bool) {
	for _, name := range names {
		rest, matches := cutEncodedPrefix(text, name)
		if !matches || len(rest) == 0 {
			continue
		}
		if c, size := decodeByte(rest); c == '=' || c == '[' {
			return rest[size:], true
		}
	}
	return nil, false
}

func valueLength(text []byte) int {
	if end := bytes.IndexByte(text, '&'); end >= 0 {
		return end
	}
	return len(text)
}

func cutEncodedPrefix(text []byte, prefix string) (rest []byte, found bool) {
	for i := range len(prefix) {
		if len(text) == 0 {
			return nil, false
		}
		c, size := decodeByte(text)
		if fold(c) != fold(prefix[i]) {
			return nil, false
		}
		text = text[size:]
	}
	return text, true
}

// decodeByte returns the first byte that text stands for, and the length of its spelling.
func decodeByte(text []byte) (c byte, size int) {
	if text[0] == '%' && len(text) >= 3 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	return text[0], 1
}

// fold maps the bytes that a server may take for the same to one of them.
func fold(c byte) byte {
	switch {
	case 'A' <= c && c <= 'Z':
		return c - 'A' + 'a'
	case c == '+':
		return ' '
	}
	return c
}
