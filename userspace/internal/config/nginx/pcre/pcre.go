// Package pcre turns the regular expressions of nginx's files into Go's.
package pcre

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

const maxLength = 8000

// A Pattern matches the texts that Text matches and Unless does not.
type Pattern struct {
	Text, Unless string
	// Groups has an item for each group of the original, from the first.
	Groups []Group
	// Start is how every match starts, and Anchored whether a match starts the text.
	Start    string
	Anchored bool
	// IsTail is whether the pattern is the literal Before and then one group with all the rest.
	IsTail bool
	Before string

	text, unless *regexp.Regexp
}

// A Group is a capturing group of the original.
type Group struct {
	Name   string
	Number int // in Text, or 0 if it stood in a lookahead and so is always empty
}

// Translate fails if Go has no expression that matches the same texts.
func Translate(original string, ignoreCase bool) (*Pattern, error) {
	if len(original) > maxLength {
		return nil, errors.New("it is too long")
	}
	tokens := scan(original)
	if slices.ContainsFunc(tokens, func(t token) bool { return t.isByte }) {
		return nil, errors.New("it names a byte beyond ASCII")
	}
	if ignoreCase {
		tokens = append([]token{{text: "(?i)", kind: flags}}, tokens...)
	}
	p := new(Pattern)
	start, end := findLookaround(tokens)
	number := 0
	for i, t := range tokens {
		if t.kind != capture {
			continue
		}
		group := Group{Name: t.name}
		if i < start || i > end {
			number++
			group.Number = number
		}
		p.Groups = append(p.Groups, group)
	}
	p.Text = join(tokens)
	if start >= 0 && tokens[start].text == "(?!" {
		p.Text, p.Unless = withoutLookahead(tokens[:start], tokens[start+1:end], tokens[end+1:], p.Text)
	}
	return p, p.compile()
}

// Widen returns a pattern that matches at least what the original does, or else everything.
func Widen(original string) *Pattern {
	tokens := scan(original)
	for start, end := findLookaround(tokens); start >= 0; start, end = findLookaround(tokens) {
		tokens = append(tokens[:start:start], tokens[end+1:]...)
	}
	for i, t := range tokens {
		if t.isByte {
			tokens[i].text = "(?:.?)"
		}
	}
	p := &Pattern{Text: "(?i)" + join(tokens)}
	if len(original) > maxLength || p.compile() != nil {
		return Tail("")
	}
	return p
}

// Tail returns the pattern whose one group is all that follows the prefix.
func Tail(prefix string) *Pattern {
	text := "^" + regexp.QuoteMeta(prefix) + "(.*)"
	return &Pattern{Text: text, Groups: []Group{{Number: 1}}, Start: prefix, Anchored: true, IsTail: true, Before: prefix}
}

// Rebase returns the pattern that matches to+rest wherever p matches from+rest, with the same groups. That
// needs p to start with ^ and from.
func (p *Pattern) Rebase(from, to string) (*Pattern, bool) {
	tokens := scan(p.Text)
	if p.Unless != "" || tokens[0].text != "^" || !strings.HasPrefix(p.Before, from) || hasAlternatives(tokens) {
		return nil, false
	}
	tokens = tokens[1:]
	for range from {
		if len(tokens) == 0 || tokens[0].kind != literal {
			return nil, false
		}
		tokens = tokens[1:]
	}
	rebased := &Pattern{Text: "^" + regexp.QuoteMeta(to) + join(tokens), Groups: p.Groups}
	return rebased, rebased.compile() == nil
}

func (p *Pattern) compile() (err error) {
	if p.Text == "" {
		p.Text = "^"
	}
	if p.text, err = regexp.Compile(p.Text); err != nil {
		return err
	}
	if p.Unless != "" {
		if p.unless, err = regexp.Compile(p.Unless); err != nil {
			return err
		}
	}
	tree, err := syntax.Parse(p.Text, syntax.Perl)
	if err == nil {
		p.study(sequence(tree))
	}
	return err
}

// Find returns what each of Groups took, or false if the text does not match.
func (p *Pattern) Find(text string) ([]string, bool) {
	if p.text == nil {
		rest, found := strings.CutPrefix(text, p.Before)
		return []string{rest}, found
	}
	found := p.text.FindStringSubmatch(text)
	if found == nil || p.unless != nil && p.unless.MatchString(text) {
		return nil, false
	}
	found[0] = ""
	var groups []string
	for _, group := range p.Groups {
		groups = append(groups, found[min(group.Number, len(found)-1)])
	}
	return groups, true
}

// Matches reports whether Find succeeds.
func (p *Pattern) Matches(text string) bool {
	_, found := p.Find(text)
	return found
}

// Excludes reports whether no text with this prefix can match.
func (p *Pattern) Excludes(prefix string) bool {
	return p.Anchored && !strings.HasPrefix(prefix, p.Start) && !strings.HasPrefix(p.Start, prefix)
}

func (p *Pattern) study(items []*syntax.Regexp) {
	if p.Anchored = items[0].Op == syntax.OpBeginText; p.Anchored {
		items = items[1:]
	}
	p.Before, items = cutLiteral(items)
	p.Start = p.Before
	if len(items) == 2 && items[1].Op == syntax.OpEndText {
		items = items[:1]
	}
	if len(items) != 1 || items[0].Op != syntax.OpCapture || p.Unless != "" {
		return
	}
	inner, rest := cutLiteral(sequence(items[0].Sub[0]))
	p.Start += inner
	p.IsTail = len(rest) == 1 && rest[0].Op == syntax.OpStar && rest[0].Flags&syntax.NonGreedy == 0 && rest[0].Sub[0].Op == syntax.OpAnyCharNotNL
}

func sequence(tree *syntax.Regexp) []*syntax.Regexp {
	if tree.Op == syntax.OpConcat {
		return tree.Sub
	}
	return []*syntax.Regexp{tree}
}

func cutLiteral(items []*syntax.Regexp) (string, []*syntax.Regexp) {
	if len(items) == 0 || items[0].Op != syntax.OpLiteral || items[0].Flags&syntax.FoldCase != 0 {
		return "", items
	}
	return string(items[0].Rune), items[1:]
}
