package match

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// A pathRegexp is an entry of the key "path_regex".
type pathRegexp struct {
	written         string
	start           string // how every path that matches starts; may be empty
	exact, caseless expression
}

// newPathRegexp lets "." match a line feed, or "%0A" would slip past a route that ends in ".*$".
func newPathRegexp(written string) *pathRegexp {
	return &pathRegexp{written, literalStart(written), newExpression("(?s)" + written), newExpression("(?si)" + written)}
}

// CheckRegexp reports why a text cannot be one of Set.PathRegexps.
func CheckRegexp(written string) error {
	if _, err := regexp.Compile(written); err != nil {
		return err
	}
	_, err := regexp.Compile("(?si)" + written) // it is larger, and may pass the size that package regexp allows
	return err
}

func literalStart(written string) string {
	tree, err := syntax.Parse(written, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return ""
	}
	if first := tree.Sub[1]; first.Op == syntax.OpLiteral && first.Flags&syntax.FoldCase == 0 {
		start, _, _ := strings.Cut(string(first.Rune), "\uFFFD") // which also matches a byte that is not UTF-8
		return start
	}
	return ""
}

// Holds tries the path as written even if case is ignored, since that makes a class such as [^a-z] smaller.
func (p *pathRegexp) Holds(r *Request) bool {
	starts := len(r.Path) >= len(p.start) && string(r.Path[:len(p.start)]) == p.start
	return starts && p.exact.finds(r.Path, r) || r.Folded != nil && p.caseless.finds(r.Folded, r)
}

func (p *pathRegexp) Covers(other Matcher) bool {
	switch inner := other.(type) {
	case *pathRegexp:
		return inner.written == p.written
	case *path:
		return inner.exact && p.exact.MatchString(inner.text)
	}
	return false
}

func (p *pathRegexp) Excludes(other Matcher) bool {
	switch another := other.(type) {
	case *pathRegexp:
		return diverge(p.start, another.start)
	case *path:
		if another.exact {
			return !p.Covers(another)
		}
		return diverge(p.start, another.text+"/")
	}
	return false
}

func diverge(a, b string) bool { return !strings.HasPrefix(a, b) && !strings.HasPrefix(b, a) }

func (p *pathRegexp) Label() string { return "~" + p.written }

func (*pathRegexp) Traits() Traits { return ReadsPath | HeedsCase }
