package cutwater_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link    = regexp.MustCompile(`\]\(([^)#\s]*)(?:#([^)]+))?\)`)
	code    = regexp.MustCompile("(?s)```.*?```")
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// An anchor is its heading in lower case, without punctuation, and with hyphens for spaces.
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// readPage leaves out blocks of code, whose brackets are no links.
func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return code.ReplaceAllString(string(text), "")
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("docs/*/*.md")
	if len(pages) == 0 {
		t.Fatal("the manual has no pages")
	}
	index := readPage(t, "docs/README.md")
	for _, page := range pages {
		if !strings.Contains(index, "("+strings.TrimPrefix(page, "docs/")+")") {
			t.Errorf("the index lacks %s", page)
		}
	}
	for _, page := range append(pages, "docs/README.md", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md") {
		for _, match := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || match[2] != "" && !hasAnchor(readPage(t, target), match[2]) {
				t.Errorf("%s: %s leads nowhere", page, match[0])
			}
		}
	}
}
