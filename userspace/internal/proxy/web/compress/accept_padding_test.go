package compress

import (
	"strings"
	"testing"
)

func TestAPaddedFieldIsNotRead(t *testing.T) {
	padded := func(size int) []byte { return []byte(Gzip + strings.Repeat(",", size-len(Gzip))) }
	if within, over := Choose(padded(maxAcceptField)), Choose(padded(maxAcceptField+1)); within != Gzip || over != "" {
		t.Errorf("got %q at the limit, and %q over it", within, over)
	}
}
