package websocket

import "unicode/utf8"

func notUTF8() error {
	return &CloseError{Code: InvalidData, Reason: "the text is not UTF-8", Breach: true}
}

// A textChecker validates a message in pieces, so that bad text is refused before its end.
type textChecker struct {
	split [utf8.UTFMax]byte // the start of a rune that the last piece ended in
	held  int
}

func (t *textChecker) advance(piece []byte) bool {
	for t.held > 0 {
		if len(piece) == 0 {
			return true
		}
		t.split[t.held], piece = piece[0], piece[1:]
		t.held++
		if start := t.split[:t.held]; utf8.Valid(start) {
			t.held = 0
		} else if utf8.FullRune(start) {
			return false
		}
	}
	whole := len(piece)
	for i := whole - 1; i >= max(whole-utf8.UTFMax+1, 0); i-- {
		if utf8.RuneStart(piece[i]) {
			if !utf8.FullRune(piece[i:]) {
				whole = i
			}
			break
		}
	}
	t.held = copy(t.split[:], piece[whole:])
	return utf8.Valid(piece[:whole])
}
