//go:build !race

// The race detector would take a minute over these, and the package starts no goroutine.

package format

import (
	"bytes"
	"strings"
	"testing"
)

func TestBombsOfWellFormedLinesAreRefused(t *testing.T) {
	for line, want := range map[string]string{
		"#" + strings.Repeat("x", 60000) + "\n":         "over 256 MiB",
		"::1-ffff:ffff:ffff:ffff:ffff:ffff:ffff:fffe\n": "over 5000000 entries",
	} {
		member := packed(bytes.Repeat([]byte(line), (1<<20)/len(line)))
		expectRefusal(t, bytes.NewReader(bytes.Repeat(member, 300)), Options{}, want)
	}
}
