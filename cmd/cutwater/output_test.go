package main

import (
	"errors"
	"strings"
	"testing"
)

func TestPrintableKeepsWordsAndSpellsOutControls(t *testing.T) {
	for text, want := range map[string]string{
		"it's café 東京":        "it's café 東京",
		"a\x1b[2J\r\n\tb":     `a\x1b[2J\r\n\tb`,
		"\x7f\u009b\u202e":    `\x7f\u009b\u202e`,
		"not UTF-8: \x9b\xff": "not UTF-8: \ufffd\ufffd",
	} {
		if got := printable(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestErrorsCannotSteerTheTerminal(t *testing.T) {
	var stderr strings.Builder
	status := conclude(&stderr, errors.New("one\x1b[2J\ntwo"))
	if want := "cutwater: one\\x1b[2J\ntwo\n"; status != exitFailed || stderr.String() != want {
		t.Errorf("got %d and %q, want %q", status, stderr.String(), want)
	}
}
