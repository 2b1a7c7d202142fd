package fastcgi

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	version    = 1
	headerSize = 8
	maxContent = 1<<16 - 1
	// maxStderr is how much of one request's error output is kept.
	maxStderr = 8 << 10
)

// The types of record.
const (
	typeBegin  = 1
	typeEnd    = 3
	typeParams = 4
	typeStdin  = 5
	typeStdout = 6
	typeStderr = 7
)

// The content of the records that begin and end a request.
const (
	roleResponder  = 1
	flagKeepConn   = 1
	endSize        = 8
	endStatusIndex = 4
	statusComplete = 0
)

var (
	errNotFastCGI = errors.New("the reply is not FastCGI")
	errDeclined   = errors.New("the server is overloaded, or is no responder")
)

// appendHeader starts a record with no padding.
func appendHeader(b []byte, kind byte, id uint16, size int) []byte {
	return append(b, version, kind, byte(id>>8), byte(id), byte(size>>8), byte(size), 0, 0)
}

func appendBegin(b []byte, id uint16, keepConn bool) []byte {
	var flags byte
	if keepConn {
		flags = flagKeepConn
	}
	return append(appendHeader(b, typeBegin, id, 8), 0, roleResponder, flags, 0, 0, 0, 0, 0)
}

// A decoder takes one reply's records apart, in whatever pieces they arrive.
type decoder struct {
	id               uint16 // of the request
	late             bool   // the current record is an earlier request's, and is skipped
	header           [headerSize]byte
	headerSeen       int
	content, padding int // what is left of the current record
	end              [endSize]byte
	stderr           []byte
	ended            bool // the record that ends the request is whole
	surplus          bool // bytes have followed it
}

// decode moves the output that raw holds together, in place, and returns it.
func (d *decoder) decode(raw []byte) (stdout []byte, err error) {
	for len(raw) > 0 && !d.ended {
		var piece []byte
		switch {
		case d.headerSeen < headerSize:
			n := copy(d.header[d.headerSeen:], raw)
			d.headerSeen, raw = d.headerSeen+n, raw[n:]
			if d.headerSeen < headerSize {
				return stdout, nil
			}
			if err := d.beginRecord(); err != nil {
				return stdout, err
			}
		case d.content > 0:
			piece = raw[:min(d.content, len(raw))]
			raw, stdout = raw[len(piece):], d.takeContent(stdout, piece)
		default:
			n := min(d.padding, len(raw))
			d.padding, raw = d.padding-n, raw[n:]
		}
		if d.content == 0 && d.padding == 0 {
			d.headerSeen, d.ended = 0, d.header[1] == typeEnd && !d.late
		}
	}
	d.surplus = len(raw) > 0
	if d.ended && d.end[endStatusIndex] != statusComplete {
		return stdout, fmt.Errorf("%w (protocol status %d)", errDeclined, d.end[endStatusIndex])
	}
	return stdout, nil
}

func (d *decoder) beginRecord() error {
	h := &d.header
	d.content, d.padding = int(binary.BigEndian.Uint16(h[4:])), int(h[6])
	known := h[1] == typeStdout || h[1] == typeStderr || h[1] == typeEnd && d.content == endSize
	id := binary.BigEndian.Uint16(h[2:])
	// A script that goes on after fastcgi_finish_request can still print.
	d.late = id < d.id
	if h[0] != version || id == 0 || id > d.id || !known {
		return errNotFastCGI
	}
	return nil
}

// takeContent returns stdout, which lies before piece in the same memory, with what piece adds to it.
func (d *decoder) takeContent(stdout, piece []byte) []byte {
	switch {
	case d.late:
	case d.header[1] == typeEnd:
		copy(d.end[endSize-d.content:], piece)
	case d.header[1] == typeStderr:
		d.stderr = append(d.stderr, piece[:min(len(piece), maxStderr-len(d.stderr))]...)
	case stdout == nil:
		stdout = piece
	default:
		stdout = append(stdout, piece...)
	}
	d.content -= len(piece)
	return stdout
}
