package match

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// A pathRegexp is an entry of the key "path_regex".
type pathRegexp struct {
	written string
	start   string // how every path that matches starts; may be empty
	// isPrefix says that start is all that it asks for. It then has foldedStart, and no expressions.
	isPrefix        bool
	foldedStart     string
	negated         bool
	exact, caseless expression
}

// newPathRegexp lets "." match a line feed, or "%0A" would slip past a route that ends in ".*$".
func (s setting) newPathRegexp(written string) *pathRegexp {
	p := &pathRegexp{written: written, negated: s.negated}
	p.start, p.isPrefix = literalStart(written)
	if p.isPrefix {
		p.foldedStart = string(AppendFolded(nil, []byte(p.start)))
	} else {
		p.exact, p.caseless = newExpression("(?s)"+written), newExpression("(?si)"+written)
	}
	return p
}

// CheckRegexp reports why a text cannot be one of Set.PathRegexps.
func CheckRegexp(written string) error {
	if _, err := regexp.Compile(written); err != nil {
		return err
	}
	_, err := regexp.Compile("(?si)" + written) // it is larger, and may pass the size that package regexp allows
	return err
}

// literalStart also reports whether the expression is no more than that.
func literalStart(written string) (start string, isWhole bool) {
	tree, err := syntax.Parse(written, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat || tree.Sub[0].Op != syntax.OpBeginText {
		return "", false
	}
	if first := tree.Sub[1]; first.Op == syntax.OpLiteral && first.Flags&syntax.FoldCase == 0 {
		start, _, isCut := strings.Cut(string(first.Rune), "\uFFFD") // which also matches a byte that is not UTF-8
		return start, !isCut && len(tree.Sub) == 2
	}
	return "", false
}

// Holds tries the path as written even if case is ignored, since that makes a class such as [^a-z] smaller.
// Below "not" it must not: the spelling would then earn an exception that the folded path does not have.
func (p *pathRegexp) Holds(r *Request) bool {
	switch {
	case r.Folded == nil:
		return p.matches(r.Path, r)
	case p.isPrefix:
		return hasPrefix(r.Folded, p.foldedStart)
	}
	return !p.negated && p.matches(r.Path, r) || p.caseless.finds(r.Folded, r)
}

func (p *pathRegexp) matches(path []byte, r *Request) bool {
	return hasPrefix(path, p.start) && (p.isPrefix || p.exact.finds(path, r))
}

func hasPrefix(path []byte, start string) bool {
	return len(path) >= len(start) && string(path[:len(start)]) == start
}

func (p *pathRegexp) Covers(other Matcher) bool {
	switch inner := other.(type) {
	case *pathRegexp:
		return inner.written == p.written || p.isPrefix && strings.HasPrefix(inner.start, p.start)
	case *path:
		return (inner.exact || p.isPrefix) && p.matches([]byte(inner.text), new(Request))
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
