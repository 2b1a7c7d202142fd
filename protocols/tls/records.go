package tls

const recordHeaderSize = 5

// A recordCounter follows the framing of a session's input (RFC 8446, section 5.1).
type recordCounter struct {
	length uint16 // of the current record as far as its header has come, and then what is left of it
	header uint8  // how many bytes of that header have come
}

// advance returns how many records end in the next bytes.
func (r *recordCounter) advance(p []byte) (ended int) {
	for len(p) > 0 {
		if r.header < recordHeaderSize {
			r.length = r.length<<8 | uint16(p[0]) // the last two bytes stay
			r.header, p = r.header+1, p[1:]
		} else {
			n := min(len(p), int(r.length))
			r.length, p = r.length-uint16(n), p[n:]
		}
		if r.header == recordHeaderSize && r.length == 0 {
			r.header = 0
			ended++
		}
	}
	return ended
}
