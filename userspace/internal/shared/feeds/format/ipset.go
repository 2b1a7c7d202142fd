package format

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// setChoice picks one of a file's sets: the wanted one, or else the only one.
type setChoice struct {
	wanted string
	found  bool
	names  []string // as many as a message needs
}

// admits notes that a set exists, and reports whether to read it.
func (c *setChoice) admits(name string) bool {
	if len(c.names) <= mostNames && !slices.Contains(c.names, name) {
		c.names = append(c.names, name)
	}
	c.found = c.found || name == c.wanted
	return name == c.wanted || c.wanted == "" && name == c.names[0]
}

func (c *setChoice) check() error {
	switch {
	case len(c.names) == 0:
		return errors.New("the file has no set; save the one that holds the addresses")
	case c.wanted == "" && len(c.names) > 1:
		return fmt.Errorf("the file has several sets (%s); name one with `set:` or --set", quoteAll(c.names))
	case c.wanted != "" && !c.found:
		return fmt.Errorf("the file has no set %s, only %s", quote(c.wanted), quoteAll(c.names))
	}
	return nil
}

func wrongType(set, kind string) error {
	return fmt.Errorf("the set %s is of type %s; only a set of addresses or networks alone can be a feed", quote(set), quote(kind))
}

var (
	errNoCommand = errors.New("is not an ipset create or add command")
	errSpaced    = errors.New("has a space within its range")
)

// ipsetReader reads the output of ipset save.
type ipsetReader struct {
	*parser
	sets    setChoice
	netmask int   // 0: none
	unfit   error // about the set's type; a missing choice of set is reported first
	holes   List  // the nomatch entries
}

func readIpset(p *parser) error {
	r := ipsetReader{parser: p, sets: setChoice{wanted: p.options.Set}}
	for line := range p.lines.all {
		if err := r.command(line); err != nil {
			return err
		}
	}
	if err := r.sets.check(); err != nil {
		return err
	}
	if r.unfit != nil {
		return r.unfit
	}
	return r.cutHoles()
}

func (r *ipsetReader) command(line line) error {
	before, quoted, _ := strings.Cut(line.text, `"`) // a comment may hold any word
	_, after, _ := strings.Cut(quoted, `"`)
	switch words := strings.Fields(uncomment(before + after)); {
	case len(words) == 0:
	case len(words) < 3 || words[0] != "create" && words[0] != "add":
		return r.reject(line.number, line.text, errNoCommand)
	case !r.sets.admits(words[1]) || r.unfit != nil:
	case words[0] == "create":
		r.unfit = r.create(words[1], words[2], words[3:])
	case len(words) > 3 && (words[3] == "-" || startsWithDigit(strings.TrimLeft(words[3], "-/"))):
		return r.reject(line.number, line.text, errSpaced)
	default:
		return r.add(line.number, words[2], slices.Contains(words[3:], "nomatch"))
	}
	return nil
}

func (r *ipsetReader) create(name, kind string, options []string) error {
	if kind != "hash:ip" && kind != "hash:net" && kind != "bitmap:ip" {
		return wrongType(name, kind)
	}
	if slices.Contains(options, "bitmask") {
		return fmt.Errorf("the set %s has a bitmask, which prefixes cannot express; use netmask", quote(name))
	}
	if i := slices.Index(options, "netmask"); i >= 0 {
		value, _ := cutWord(strings.Join(options[i+1:], " "))
		var ok bool
		if r.netmask, ok = parseDecimal(value); !ok || r.netmask == 0 || r.netmask > 128 {
			return fmt.Errorf("the set %s has the netmask %s; give it as a prefix length, such as 24", quote(name), quote(value))
		}
	}
	return nil
}

func (r *ipsetReader) add(line int, text string, nomatch bool) error {
	addresses, err := parseSpan(text)
	if err == nil && r.netmask > 0 {
		addresses, err = widen(addresses, r.netmask)
	}
	switch {
	case err != nil:
		return r.reject(line, text, err)
	case !nomatch:
		return r.accept(line, addresses)
	}
	r.list.Rows++
	if r.holes.add(addresses, uint32(line)); len(r.holes.Prefixes) > MaxEntries {
		return errTooMany
	}
	return r.checkSize()
}

// widen moves both ends outwards to the bounds of networks of a length.
func widen(s span, ones int) (span, error) {
	if ones > s.first.BitLen() {
		return span{}, errLength
	}
	s = span{netip.PrefixFrom(s.first, ones).Masked().Addr(), spanOf(netip.PrefixFrom(s.last, ones).Masked()).last}
	return s, s.check()
}

// cutHoles follows the kernel, where the narrowest entry decides: a hole cuts the
// entries around it, and not those inside it.
func (r *ipsetReader) cutHoles() error {
	if len(r.holes.Prefixes) == 0 {
		return nil
	}
	holes := sorted(r.holes.Prefixes)
	prefixes, lines := r.list.Prefixes, r.list.Lines
	r.list.Prefixes, r.list.Lines = nil, nil
	done := map[netip.Prefix]bool{} // cutting repeats again would take quadratic time
	for i, prefix := range prefixes {
		if done[prefix] {
			continue
		}
		start, _ := slices.BinarySearchFunc(holes, prefix, netip.Prefix.Compare)
		end := start
		for end < len(holes) && prefix.Contains(holes[end].Addr()) {
			end++
			done[prefix] = true
		}
		r.list.addAround(spanOf(prefix), spansOf(Merge(holes[start:end])), lines[i])
		if err := r.checkSize(); err != nil {
			return err
		}
	}
	return nil
}
