package pcre

import (
	"regexp/syntax"
	"strings"
)

// WithLastLineFeed returns the pattern with a $ that also matches before a last line feed, as PCRE's does.
func (p *Pattern) WithLastLineFeed() *Pattern {
	if p.IsTail {
		return p
	}
	tokens := scan(p.Text)
	for i, t := range tokens {
		// Where (?:$|[^a]) stands for a lookahead, its second half takes the line feed.
		if t.text == "$" && !strings.HasPrefix(join(tokens[i:min(i+3, len(tokens))]), "$|[^") {
			tokens[i].text = `\n?$`
		}
	}
	wider := &Pattern{Text: join(tokens), Unless: p.Unless, Groups: p.Groups}
	if wider.Text == p.Text || wider.compile() != nil {
		return p
	}
	return wider
}

// MayNotice reports whether the pattern may match a folder's path with the name added, though not without.
// It runs the name through the pattern's automaton, from every state that a slash can lead to.
func (p *Pattern) MayNotice(name string) bool {
	tree, err := syntax.Parse(p.Text, syntax.Perl)
	if err != nil || p.Unless != "" || strings.Contains(strings.ToLower(p.Text), `\b`) {
		return true
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return true
	}
	states := map[uint32]bool{}
	for i := range program.Inst {
		states[uint32(i)] = true
	}
	for i, c := range "/" + name {
		next := map[uint32]bool{}
		isEnd := i+len(string(c)) > len(name)
		follow(program, next, uint32(program.Start), isEnd)
		for state := range states {
			if step := &program.Inst[state]; len(step.Rune) > 0 && step.MatchRune(c) {
				follow(program, next, step.Out, isEnd)
			}
		}
		for state := range next {
			if i > 0 && program.Inst[state].Op == syntax.InstMatch {
				return true
			}
		}
		states = next
	}
	return false
}

// follow adds the states that can be reached without a character, somewhere after the text's start.
func follow(program *syntax.Prog, states map[uint32]bool, state uint32, isEnd bool) {
	if states[state] {
		return
	}
	states[state] = true
	switch step := program.Inst[state]; step.Op {
	case syntax.InstAlt, syntax.InstAltMatch:
		follow(program, states, step.Out, isEnd)
		follow(program, states, step.Arg, isEnd)
	case syntax.InstCapture, syntax.InstNop:
		follow(program, states, step.Out, isEnd)
	case syntax.InstEmptyWidth:
		needs := syntax.EmptyOp(step.Arg)
		if needs&syntax.EmptyBeginText == 0 && (isEnd || needs&syntax.EmptyEndText == 0) {
			follow(program, states, step.Out, isEnd)
		}
	}
}
