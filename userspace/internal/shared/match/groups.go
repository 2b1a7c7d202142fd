package match

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"regexp"
	"strconv"
	"sync"
)

// A Captor finds the groups of some regular expressions. It compiles nothing until it is asked.
type Captor struct{ expressions func() []expression }

// CaptorID names the entries of a path_regex, in every process alike.
func CaptorID(written []string) uint64 {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", written))
	return binary.BigEndian.Uint64(digest[:]) | 1
}

// NewCaptor takes expressions that have passed CheckRegexp.
func NewCaptor(written []string) Captor {
	return Captor{sync.OnceValue(func() (compiled []expression) {
		for _, entry := range written {
			compiled = append(compiled, newExpression("(?s)"+entry))
		}
		return compiled
	})}
}

// Capture returns the groups of the first entry that matches. The request pays for the work.
func (c Captor) Capture(text []byte, r *Request) Groups {
	for _, e := range c.expressions() {
		r.Owe(len(text) * e.size)
		r.Finish()
		if spans := e.FindSubmatchIndex(text); spans != nil {
			return Groups{e.Regexp, text, spans}
		}
	}
	return Groups{}
}

// Groups are the parts of a text that one match has captured. They borrow the text.
type Groups struct {
	expression *regexp.Regexp
	text       []byte
	spans      []int
}

// Found reports whether there was a match.
func (g Groups) Found() bool { return g.spans != nil }

// Around returns what stands before and after a match that was found.
func (g Groups) Around() (before, after []byte) { return g.text[:g.spans[0]], g.text[g.spans[1]:] }

// Get returns a group by its number or name, or nil if it took no part.
func (g Groups) Get(name string) []byte {
	if !g.Found() {
		return nil
	}
	if i := GroupIndex(g.expression, name); i >= 0 && g.spans[2*i] >= 0 {
		return g.text[g.spans[2*i]:g.spans[2*i+1]]
	}
	return nil
}

// GroupIndex returns -1 if the expression has no group of this number or name.
func GroupIndex(expression *regexp.Regexp, name string) int {
	if name == "" || name[0] < '0' || name[0] > '9' {
		return expression.SubexpIndex(name)
	}
	if number, err := strconv.Atoi(name); err == nil && number >= 1 && number <= expression.NumSubexp() {
		return number
	}
	return -1
}
