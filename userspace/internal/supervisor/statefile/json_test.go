package statefile

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestReadJSONGivesOnlyAWholeRecordOfItsVersion(t *testing.T) {
	type record struct{ A, B int }
	for _, c := range []struct{ text, name, want string }{
		{"", "missing", "{0 0} false <nil>"},
		{`{"version":1,"A":2}`, "f", "{2 0} true <nil>"},
		{`{"version":2,"A":2}`, "f", "{0 0} false f has format version 2, and this program reads version 1"},
		{`{"A":2}`, "", "{0 0} false it has format version 0, and this program reads version 1"},
		{`{"version":1`, "f", "{0 0} false f: unexpected end of JSON input"},
		{`{"version":1,"A":2,"B":""}`, "", "{0 0} false json: cannot unmarshal string into Go struct field record.B of type int"},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if c.text != "" {
			must.Succeed(t, os.WriteFile(path, []byte(c.text), 0o600))
		}
		if got := fmt.Sprint(ReadJSON[record](path, c.name, 1)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.text, got, c.want)
		}
	}
	if _, found, err := ReadJSON[record](t.TempDir(), "f", 1); found || err == nil {
		t.Errorf("a file that cannot be read gave %t, %v", found, err)
	}
}
