package relay

import "io"

// A Filter sees one direction's bytes before they are passed on.
type Filter interface {
	// Check returns how much of piece may pass. An error ends the relay after that much.
	Check(piece []byte) (n int, err error)
}

// pass writes as much of piece as filter, which may be nil, allows.
func pass(to io.Writer, piece []byte, filter Filter) (int, error) {
	if filter == nil {
		return to.Write(piece)
	}
	allowed, refusal := filter.Check(piece)
	if n, err := to.Write(piece[:allowed]); err != nil {
		return n, err
	}
	return allowed, refusal
}
