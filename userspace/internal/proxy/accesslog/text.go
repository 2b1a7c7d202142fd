package accesslog

import (
	"strconv"
	"time"
)

const hexDigits = "0123456789ABCDEF"

// plainBytes marks those that stand for themselves between quotes, in both formats.
var plainBytes = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != '"' && c != '\\'
	}
	return plain
}()

// appendPlain adds the start of text that needs no escaping, which is usually all of it.
func appendPlain(b, text []byte) (_, rest []byte) {
	length := 0
	for length < len(text) && plainBytes[text[length]] {
		length++
	}
	return append(b, text[:length]...), text[length:]
}

// appendPadded adds a number from zero up, with as many digits as a power of ten has zeros.
func appendPadded(b []byte, n, power int64) []byte {
	start := len(b)
	b = strconv.AppendInt(b, power+n, 10)
	return append(b[:start], b[start+1:]...)
}

// A stamp remembers the text of one second in one layout, since formatting costs as much as the rest of a line.
type stamp struct {
	second time.Time
	length int
	text   [40]byte
}

func (s *stamp) of(t time.Time, layout string) []byte {
	if s.length == 0 || s.second.Unix() != t.Unix() || s.second.Location() != t.Location() {
		s.second, s.length = t, copy(s.text[:], t.AppendFormat(s.text[:0], layout))
	}
	return s.text[:s.length]
}
