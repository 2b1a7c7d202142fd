package main

import (
	"errors"
	"strings"
	"testing"
)

func TestErrorsCannotSteerTheTerminal(t *testing.T) {
	var stderr strings.Builder
	status := conclude(&stderr, errors.New("one\x1b[2J\ntwo"))
	if want := "cutwater: one\\x1b[2J\ntwo\n"; status != exitFailed || stderr.String() != want {
		t.Errorf("got %d and %q, want %q", status, stderr.String(), want)
	}
}
