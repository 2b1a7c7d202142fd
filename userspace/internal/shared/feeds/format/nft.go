package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxNftDepth = 16
	maxNftWords = 32 // those of a statement that are kept
)

// nftBlock is what stands between two braces.
type nftBlock int

const (
	otherBlock    nftBlock = iota
	setBlock               // the chosen set's declaration
	elementsBlock          // the chosen set's elements
)

// elementOptions are the words that may follow an element's addresses.
var elementOptions = []string{"timeout", "expires", "comment", "counter", "limit", "quota", "last", "ct"}

// nftReader reads the output of nft list, and the ways in which scripts fill a set.
type nftReader struct {
	*parser
	sets   setChoice
	unfit  error      // about the set's type; a missing choice of set is reported first
	set    string     // the last one declared
	blocks []nftBlock // open ones, the innermost last
	words  []string   // of the statement or element so far
	line   int        // of words[0]
}

func readNft(p *parser) error {
	r := nftReader{parser: p, sets: setChoice{wanted: p.options.Set}}
	for line := range p.lines.all {
		for token, rest := cutNftToken(line.text); token != ""; token, rest = cutNftToken(rest) {
			if err := r.token(line.number, token); err != nil {
				return err
			}
		}
		if !r.in(elementsBlock) {
			r.endStatement()
		}
	}
	if len(r.blocks) > 0 {
		return cutShort("a brace of the nft set is never closed")
	}
	return cmp.Or(r.sets.check(), r.unfit)
}

// cutNftToken takes a word, a quoted string or a sign, and nothing from a comment.
func cutNftToken(text string) (token, rest string) {
	text = strings.TrimLeftFunc(text, isBlank)
	if text == "" || text[0] == '#' {
		return "", ""
	}
	end := strings.IndexAny(text, " \t{},;=#")
	if text[0] == '"' {
		inside, _, _ := strings.Cut(text[1:], `"`)
		end = min(len(inside)+2, len(text))
	} else if end < 0 {
		end = len(text)
	}
	return text[:max(end, 1)], text[max(end, 1):]
}

func (r *nftReader) in(block nftBlock) bool {
	return len(r.blocks) > 0 && r.blocks[len(r.blocks)-1] == block
}

func (r *nftReader) token(line int, token string) error {
	switch token {
	case "{":
		if len(r.blocks) == maxNftDepth {
			return fmt.Errorf("line %d: braces nest over %d deep; check that the source is an nft set", line, maxNftDepth)
		}
		r.blocks, r.words = append(r.blocks, r.opened()), r.words[:0]
	case "}":
		if len(r.blocks) == 0 {
			return fmt.Errorf("line %d closes a brace that is not open; save the set again", line)
		}
		err := r.end()
		r.blocks = r.blocks[:len(r.blocks)-1]
		return err
	case ",", ";":
		return r.end()
	default:
		if len(r.words) == 0 {
			r.line = line
		}
		if len(r.words) < maxNftWords {
			r.words = append(r.words, token)
		}
	}
	return nil
}

// opened tells from the words before a brace what follows it.
func (r *nftReader) opened() nftBlock {
	switch words := r.words; {
	case len(words) < 2:
	case words[0] == "set" || words[0] == "add" && words[1] == "set":
		if r.set = words[len(words)-1]; r.sets.admits(r.set) {
			return setBlock
		}
	case words[0] == "elements" && (r.in(setBlock) || len(r.blocks) == 0 && r.sets.admits("")),
		words[0] == "define" && r.sets.admits(words[1]),
		words[0] == "add" && words[1] == "element" && r.sets.admits(words[len(words)-1]):
		return elementsBlock
	}
	return otherBlock
}

func (r *nftReader) end() error {
	if r.in(elementsBlock) && len(r.words) > 0 {
		return r.endElement()
	}
	r.endStatement()
	return nil
}

func (r *nftReader) endStatement() {
	if r.in(setBlock) && len(r.words) > 1 && (r.words[0] == "type" || r.words[0] == "typeof") {
		kind := strings.Join(r.words[1:], " ")
		if !slices.Contains([]string{"ipv4_addr", "ipv6_addr", "ip saddr", "ip daddr", "ip6 saddr", "ip6 daddr"}, kind) {
			r.unfit = wrongType(r.set, kind)
		}
	}
	r.words = r.words[:0]
}

var errNoComma = errors.New("runs into the next element; put a comma between them")

func (r *nftReader) endElement() error {
	words := r.words
	r.words = r.words[:0]
	options := slices.IndexFunc(words, func(word string) bool { return slices.Contains(elementOptions, word) })
	if options < 1 {
		options = len(words)
	}
	if slices.ContainsFunc(words[options:], isEntry) {
		return r.reject(r.line, strings.Join(words, " "), errNoComma)
	}
	return r.entry(r.line, strings.Join(words[:options], " "))
}
