package grammar

import "bytes"

// MendValue returns a copy of a reply's value with a space for each control character, and none at
// its ends.
func MendValue(value []byte) []byte {
	mended := bytes.Clone(value)
	for i, c := range mended {
		if c < ' ' && c != '\t' || c == 0x7f {
			mended[i] = ' '
		}
	}
	return Trim(mended)
}

// AgreedLength reads a list of a reply's Content-Length values, which must be equal. It returns -1 if
// there are none, or if that is what they say, as some servers do for a length that they do not know.
func AgreedLength(list []byte) (length int64, ok bool) {
	var agreed []byte
	for len(list) > 0 {
		var item []byte
		item, list = CutItem(list)
		switch item = TrimZeros(item); {
		case len(agreed) == 0:
			agreed = item
		case len(item) > 0 && !bytes.Equal(item, agreed):
			return 0, false
		}
	}
	if len(agreed) == 0 || string(agreed) == "-1" {
		return -1, true
	}
	return Number(agreed)
}

// PlainCodings reads a list of a reply's transfer codings. It fails on one that changes the body, since
// no field would be left to tell the client of it.
func PlainCodings(list []byte) (chunked, ok bool) {
	for len(list) > 0 {
		var coding []byte
		coding, list = CutItem(list)
		switch {
		case Is(coding, "chunked"):
			chunked = true
		case len(coding) > 0 && !Is(coding, "identity"):
			return false, false
		}
	}
	return chunked, true
}

// TrimZeros removes the zeros that pad a number.
func TrimZeros(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' {
		number = number[1:]
	}
	return number
}
