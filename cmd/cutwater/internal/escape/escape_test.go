package escape

import (
	"testing"
)

func TestTextKeepsWordsAndSpellsOutControls(t *testing.T) {
	for text, want := range map[string]string{
		"it's café 東京":        "it's café 東京",
		"a\x1b[2J\r\n\tb":     `a\x1b[2J\r\n\tb`,
		"\x7f\u009b\u202e":    `\x7f\u009b\u202e`,
		"not UTF-8: \x9b\xff": "not UTF-8: \ufffd\ufffd",
	} {
		if got := Text(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
