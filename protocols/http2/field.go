package http2

import (
	"github.com/cutwater/cutwater/protocols/internal/grammar"
	"github.com/cutwater/cutwater/protocols/message"
)

// A role is what a field's name makes of it.
type role uint8

const (
	endToEnd role = iota
	cookie
	control // it frames the message or concerns one connection
	misnamed
	// The rest are pseudo-headers.
	pseudoMethod
	pseudoScheme
	pseudoAuthority
	pseudoPath
	pseudoStatus
	pseudoOther
)

// A field is a decoded field with the verdicts on it. The decoder's tables keep those too, so a field
// that a peer repeats is checked only once.
type field struct {
	message.Field
	role     role
	badValue bool
	lasting  bool // its value is in a table, and so is never overwritten
}

func newField(name, value []byte) field {
	return field{Field: message.Field{Name: name, Value: value}, role: roleOf(name), badValue: !isValue(value)}
}

func roleOf(name []byte) role {
	switch string(name) {
	case "cookie":
		return cookie
	case ":method":
		return pseudoMethod
	case ":scheme":
		return pseudoScheme
	case ":authority":
		return pseudoAuthority
	case ":path":
		return pseudoPath
	case ":status":
		return pseudoStatus
	}
	if len(name) == 0 {
		return misnamed
	}
	if name[0] == ':' {
		return pseudoOther
	}
	for _, c := range name {
		if c == 0 || lowerTokens[c] != c {
			return misnamed
		}
	}
	if !grammar.Lookup(name).EndToEnd() {
		return control
	}
	return endToEnd
}

func isValue(value []byte) bool {
	return grammar.IsValue(value) && len(grammar.Trim(value)) == len(value)
}

// lowerTokens gives each byte of a token in lower case, and zero for any other.
var lowerTokens = func() (table [256]byte) {
	for i := range table {
		switch c := byte(i); {
		case 'A' <= c && c <= 'Z':
			table[c] = c + 'a' - 'A'
		case grammar.IsToken([]byte{c}):
			table[c] = c
		}
	}
	return table
}()
