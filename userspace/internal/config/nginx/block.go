package nginx

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A block is http, stream, a server, a location, an if or a limit_except, with its directives sorted.
type block struct {
	*directive
	parent *block
	own    map[string][]*directive
	// script is the rewrite module's directives, which run in order and are not inherited.
	script   []*directive
	children []*block
	// isBroken is whether it, or a block around it, has a directive that might be a guard and is not carried.
	isBroken bool
}

// childrenOf says which blocks may stand in which.
var childrenOf = map[string][]string{
	"http":     {"server"},
	"server":   {"location", "if"},
	"location": {"location", "if", "limit_except"},
}

func (t *translator) newBlock(d *directive, parent *block) *block {
	b := &block{directive: d, parent: parent, own: map[string][]*directive{}, isBroken: parent != nil && parent.isBroken}
	var inner []*directive
	for _, item := range d.Block {
		if !t.admit(item, b) {
			continue
		}
		switch item.Name {
		case "server", "location", "limit_except":
			inner = append(inner, item)
		case "if":
			inner, b.script = append(inner, item), append(b.script, item)
		case "set", "set_escape_uri", "rewrite", "return", "break":
			b.script = append(b.script, item)
		default:
			b.own[item.Name] = append(b.own[item.Name], item)
		}
	}
	for _, item := range inner {
		b.children = append(b.children, t.newBlock(item, b))
	}
	return b
}

// admit reports whether the directive is for the translation to read, and otherwise settles its fate.
func (t *translator) admit(d *directive, b *block) bool {
	rule := fates[d.Name]
	isOff := len(d.Args) == 1 && (d.Args[0] == "off" || d.Args[0] == "0")
	opensBlock := slices.Contains([]string{"server", "location", "if", "limit_except"}, d.Name)
	isScript := isSet(d) || slices.Contains([]string{"rewrite", "return", "break"}, d.Name)
	switch {
	case rule.fate == tuning || rule.fate == builtIn:
		t.leaveOut(d, rule.fate)
	case isOff && (rule.fate == lost || rule.fate == guard):
	case rule.fate == lost && strings.HasSuffix(d.Name, "_cache"):
		t.report(d, "%s is not carried over, so these replies are not cached", d.Name)
	case rule.fate == lost:
		t.report(d, "%s is not carried over; requests are served without it", d.Name)
	case rule.fate != carried:
		t.breaks(b, d, "%.80s is not carried over", d.Name)
	case len(d.Args) < rule.arguments || d.Name != "server" && opensBlock && len(d.Args) == 0:
		t.breaks(b, d, "%s lacks an argument", d.Name)
	case slices.ContainsFunc(d.Args, func(text string) bool { return !utf8.ValidString(text) }):
		t.breaks(b, d, "%s has text that is not UTF-8", d.Name)
	case opensBlock && (!d.IsBlock || !slices.Contains(childrenOf[b.Name], d.Name)), isScript && (b.Name == "http" || b.Name == "limit_except"):
		t.breaks(b, d, "%s does not belong in %s", d.Name, b.Name)
	default:
		return true
	}
	return false
}

func (t *translator) breaks(b *block, d *directive, format string, args ...any) {
	b.isBroken = true
	t.report(d, format+", so what it covers answers 503", args...)
}

// nearest returns the innermost block that has one of the directives, or nil. That is how nginx inherits:
// a block's own directives replace all those of the same kind around it.
func (b *block) nearest(names ...string) *block {
	for ; b != nil; b = b.parent {
		for _, name := range names {
			if len(b.own[name]) > 0 {
				return b
			}
		}
	}
	return nil
}

// all returns the directives of this name that apply in the block.
func (b *block) all(name string) []*directive {
	if holder := b.nearest(name); holder != nil {
		return holder.own[name]
	}
	return nil
}

// one returns the directive that applies, or nil.
func (b *block) one(name string) *directive { return last(b.all(name)) }

// word returns the first argument of the directive that applies.
func (b *block) word(name, otherwise string) string {
	if d := b.one(name); d != nil {
		return d.Args[0]
	}
	return otherwise
}

func (b *block) isOn(name string) bool { return strings.EqualFold(b.word(name, "off"), "on") }

func (b *block) childFor(d *directive) *block {
	return b.children[slices.IndexFunc(b.children, func(child *block) bool { return child.directive == d })]
}

func last[T any](list []T) (item T) {
	if len(list) > 0 {
		item = list[len(list)-1]
	}
	return item
}

// walk visits the directives at any depth.
func walk(directives []*directive, visit func(*directive)) {
	for _, d := range directives {
		visit(d)
		walk(d.Block, visit)
	}
}

// option returns the value of an argument such as burst=5.
func option(d *directive, name string) (string, bool) {
	for _, argument := range d.Args {
		if value, found := strings.CutPrefix(argument, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// A section is http or stream, with what its servers refer to by name.
type section struct {
	*translator
	http     *block
	isStream bool
	trusted  trust                 // that of the output
	tables   map[string]*directive // map and geo, by their variable
	groups   map[string]*directive // upstream blocks
	zones    map[string]*directive
}

func (t *translator) newSection(directives []*directive, isStream bool) *section {
	s := &section{translator: t, isStream: isStream, tables: map[string]*directive{}, groups: map[string]*directive{}, zones: map[string]*directive{}}
	s.http = t.newBlock(&directive{Name: "http", Block: directives, File: t.file, Line: 1}, nil)
	for _, d := range slices.Concat(s.http.own["map"], s.http.own["geo"]) {
		s.tables[variableName(last(d.Args))] = d
	}
	for _, d := range s.http.own["upstream"] {
		s.groups[strings.ToLower(d.Args[0])] = d
	}
	for _, d := range slices.Concat(s.http.own["limit_req_zone"], s.http.own["limit_conn_zone"]) {
		zone, _ := option(d, "zone")
		name, _, _ := strings.Cut(zone, ":")
		s.zones[name] = d
	}
	return s
}
