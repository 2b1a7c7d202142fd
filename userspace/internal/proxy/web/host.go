package web

import "bytes"

// appendHostName appends an authority's host as match.Set spells hosts: in lower case, with no
// port, brackets or trailing dot.
func appendHostName(name, authority []byte) []byte {
	end := byte(':')
	if len(authority) > 0 && authority[0] == '[' {
		authority, end = authority[1:], ']'
	}
	if i := bytes.IndexByte(authority, end); i >= 0 {
		authority = authority[:i]
	}
	for _, c := range bytes.TrimSuffix(authority, []byte(".")) {
		name = append(name, lower(c))
	}
	return name
}
