package files

import (
	"path"
	"slices"
	"strings"
)

// Hidden says which names count as missing, apart from those that start with a dot.
type Hidden struct {
	Patterns []string // for path.Match, in lower case
	ServePHP bool
}

var (
	phpExtensions = []string{".php", ".phps", ".pht", ".phtml", ".phar", ".inc"}
	// copyExtensions are what editors, packages and compressors add to a file's name.
	copyExtensions = []string{
		".", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".tmp", ".dist",
		".rpmnew", ".rpmsave", ".dpkg-dist", ".dpkg-old", ".br", ".gz", ".zst",
	}
)

func (h Hidden) covers(urlPath string) bool {
	return h.coversName(urlPath) || !h.ServePHP && isPHP(urlPath)
}

// coversName leaves PHP source aside. It ignores case, as some file systems do.
func (h Hidden) coversName(urlPath string) bool {
	for segment := range strings.SplitSeq(urlPath, "/") {
		if strings.HasPrefix(segment, ".") && segment != ".well-known" {
			return true
		}
		for _, pattern := range h.Patterns {
			if matched, _ := path.Match(pattern, strings.ToLower(segment)); matched {
				return true
			}
		}
	}
	return false
}

// isPHP reports whether the name is that of PHP source, or of a copy of some.
func isPHP(name string) bool {
	for {
		name = strings.TrimRight(name, "~#0123456789") // as in "a.php74", and in the copy "a.php.1"
		extension := path.Ext(name)
		is := func(known string) bool { return strings.EqualFold(extension, known) }
		if !slices.ContainsFunc(copyExtensions, is) {
			return slices.ContainsFunc(phpExtensions, is)
		}
		name = strings.TrimSuffix(name, extension)
	}
}
