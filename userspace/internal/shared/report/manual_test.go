package report

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// Codes are written where they arise, as `Code: "name"`, `warn("name", ...)` or `someWarning = "name"`.
func TestTheManualExplainsEveryWarningAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/guide/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	explained, raised := map[string]bool{}, map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_]+)` \\|").FindAllSubmatch(page, -1) {
		explained[string(row[1])] = true
	}
	code, sources := regexp.MustCompile(`(?:\bCode:\s+|\bwarn\(|\b[a-z]+Warning\s+= )"([a-z_]+)"`), os.DirFS("../../..")
	err = fs.WalkDir(sources, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == "internal/tools/doctor" {
			return fs.SkipDir // its findings are not warnings of status
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(sources, path)
		for _, match := range code.FindAllSubmatch(text, -1) {
			name := string(match[1])
			if raised[name] = true; !explained[name] {
				t.Errorf("%s raises the warning %s, which docs/guide/troubleshooting.md lacks", path, name)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name := range explained {
		if !raised[name] {
			t.Errorf("docs/guide/troubleshooting.md explains %s, which nothing raises", name)
		}
	}
}
