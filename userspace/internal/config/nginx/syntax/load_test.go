package syntax

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

type files = map[string]string

func write(t *testing.T, tree files) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, text := range tree {
		path := filepath.Join(dir, name)
		must.Succeed(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must.Succeed(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

// load gives the outline of the file "main", or its error, with the folder left out.
func load(dir, prefix string) string {
	directives, err := Load(filepath.Join(dir, "main"), prefix)
	text := outline(directives)
	if err != nil {
		text = err.Error()
	}
	return strings.ReplaceAll(text, dir+"/", "")
}

// outline writes each directive as FILE:LINE NAME|ARGUMENT|ARGUMENT and its end.
func outline(directives []*Directive) string {
	var parts []string
	for _, d := range directives {
		end := ";"
		if d.IsBlock {
			end = "{" + outline(d.Block) + "}"
		}
		parts = append(parts, fmt.Sprintf("%s:%d %s%s", d.File, d.Line, strings.Join(append([]string{d.Name}, d.Args...), "|"), end))
	}
	return strings.Join(parts, " ")
}

func TestGrammar(t *testing.T) {
	for text, want := range map[string]string{
		"":                               "",
		"a;b c  d\t;":                    "main:1 a; main:1 b|c|d;",
		"\uFEFFa b;\r\n# c;\r\nd\r\ne;":  "main:1 a|b; main:3 d|e;",
		"a{b{}c;}":                       "main:1 a{main:1 b{} main:1 c;}",
		"a b#c d} #e;\n;":                "main:1 a|b#c|d};",
		`a "b; {c} #d" '"' "" it's;`:     `main:1 a|b; {c} #d|"||it's;`,
		`a \"\'\\\t\r\n \.php\$ b\ c\;;`: "main:1 a|\"'\\\t\r\n|\\.php\\$|b\\ c\\;;",
		"a ${b}c d${e} $f{}":             "main:1 a|${b}c|d${e}|$f{}",
		"a 'b\nc';\nd;":                  "main:1 a|b\nc; main:3 d;",
		"map $a $b { '' c; if d; }":      "main:1 map|$a|$b{main:1 |c; main:1 if|d;}",
		"if ($a) {}":                     "main:1 if|$a{}",
		"if ( $a ~ (b|c) ) {}":           "main:1 if|$a|~|(b|c){}",
		"if ($a ~ (b)){}":                "main:1 if|$a|~|(b){}",
		`if ($a = "") {}`:                "main:1 if|$a|=|{}",
		"a_by_lua_block { t = {'}', \"\\\"}\"} -- }\n--[=[ ]] }\n]=] s = t[ [[}]] ] #t }\nb;": "main:1 a_by_lua_block{} main:4 b;",

		"a;\n;":                   `main:2: unexpected ";"`,
		"{":                       `main:1: unexpected "{"`,
		"a {}\n}":                 `main:2: unexpected "}"`,
		"a {\nb c\n}":             `main:2: "b" does not end with ";"`,
		"a;\nb \\":                `main:2: "b" does not end with ";"`,
		"a;\nb {\nc;\n":           `main:2: the block of "b" is never closed`,
		"a\n'b;\n":                `main:2: the quote ' is never closed`,
		`a "b"c;`:                 `main:1: unexpected "c" after a closing quote`,
		"if $a {}":                `main:1: the condition of an "if" must stand in parentheses`,
		"if () {}":                `main:1: the condition of an "if" must stand in parentheses`,
		"include a b;":            `main:1: "include" takes one file or pattern, and ends with ";"`,
		"a_by_lua_block { [[ }\n": `main:1: the block of "a_by_lua_block" is never closed`,
	} {
		if got := load(write(t, files{"main": text}), ""); got != want {
			t.Errorf("%q gave\n%q, want\n%q", text, got, want)
		}
	}
}

func TestIncludes(t *testing.T) {
	for _, test := range []struct {
		name  string
		files files
		want  string
	}{
		{"in place", files{"main": "a { b; include x; d; }", "x": "\nc;"}, "main:1 a{main:1 b; x:2 c; main:1 d;}"},
		{"relative to the main file", files{"main": "include d/x;", "d/x": "include y;", "y": "a;", "d/y": "b;"}, "y:1 a;"},
		{"sorted, without hidden files", files{"main": "include d/*;", "d/b": "b;", "d/B": "B;", "d/a": "a;", "d/.a.swp": "{"}, "d/B:1 B; d/a:1 a; d/b:1 b;"},
		{"hidden files by name", files{"main": "include d/.*;", "d/.a": "a;", "d/b": "b;"}, "d/.a:1 a;"},
		{"patterns of folders", files{"main": "include */x;", "a/x": "a;", "a-b/x": "b;", "c/y": "c;"}, "a-b/x:1 b; a/x:1 a;"},
		{"classes", files{"main": "include [!a]?;", "a1": "a;", "b1": "b;"}, "b1:1 b;"},
		{"no match", files{"main": "include none/*.conf; a;"}, "main:1 a;"},
		{"masked", files{"main": "include /dev/null; a;"}, "main:1 a;"},
		{"missing", files{"main": "\ninclude x;"}, "main:2: cannot include x: no such file or directory"},
		{"a folder", files{"main": "include d;", "d/x": ""}, "main:1: cannot include d: is a directory"},
		{"a fault in the included file", files{"main": "a { include x; }", "x": "\n}"}, `x:2: unexpected "}"`},
		{"a loop", files{"main": "include x;", "x": "include y;", "y": "\ninclude ./x;"}, "y:2: a loop of includes: x -> y -> x"},
		{"a pattern that finds its own file", files{"main": "include *;"}, "main:1: a loop of includes: main -> main"},
		{"no main file", files{}, "main: no such file or directory"},
	} {
		if got := load(write(t, test.files), ""); got != test.want {
			t.Errorf("%s: got\n%s, want\n%s", test.name, got, test.want)
		}
	}
}

func TestPrefixMovesOnlyRelativeIncludes(t *testing.T) {
	dir := write(t, files{"x": "absolute;", "p[1]/x": "relative;"})
	must.Succeed(t, os.WriteFile(dir+"/main", []byte("include x; include ?; include "+dir+"/x;"), 0o644))
	if got, want := load(dir, dir+"/p[1]"), "p[1]/x:1 relative; p[1]/x:1 relative; x:1 absolute;"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIncludedPipeIsRefused(t *testing.T) {
	dir := write(t, files{"main": "include x;"})
	must.Succeed(t, syscall.Mkfifo(dir+"/x", 0o644))
	if got, want := load(dir, ""), "main:1: cannot include x: it is a pipe"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFileIsReadOnce(t *testing.T) {
	dir := write(t, files{"main": strings.Repeat("server { include x; }\n", 10_000), "x": "a;"})
	servers := must.Get(Load(dir+"/main", ""))
	if len(servers) != 10_000 || servers[0].Block[0] != servers[9_999].Block[0] {
		t.Errorf("%d servers do not share the included directive", len(servers))
	}
}

// chain makes files that each hold the text, in which %[1]d numbers the next file.
func chain(length int, text, last string) files {
	tree := files{"main": "include 0;", fmt.Sprint(length): last}
	for i := range length {
		tree[fmt.Sprint(i)] = fmt.Sprintf(text, i+1)
	}
	return tree
}

func TestLimits(t *testing.T) {
	nest := func(depth int, text string) string {
		return strings.Repeat("a {", depth) + text + strings.Repeat("}", depth)
	}
	const doubling = "a { include %[1]d; include %[1]d; }"
	for name, test := range map[string]struct {
		files files
		want  string
	}{
		"deepest blocks":    {files{"main": nest(maxDepth, "b;")}, "main:1 b;"},
		"deep blocks":       {files{"main": nest(maxDepth+1, "")}, "nest more than 64 deep"},
		"deep includes":     {chain(maxDepth, "include %d;", ""), "nest more than 64 deep"},
		"deep on reuse":     {files{"main": "include x;\n" + nest(40, "include x;"), "x": nest(40, "")}, "main:2: blocks and includes nest"},
		"a long word":       {files{"main": strings.Repeat("a", maxWord+1) + ";"}, "longer than 64 KiB"},
		"many arguments":    {files{"main": strings.Repeat("a ", maxArguments+2) + ";"}, "more than 100000 arguments"},
		"doubled, in count": {chain(25, doubling, "b;"), "with its includes expanded"},
		"doubled, in bytes": {chain(15, doubling, strings.Repeat("b", maxWord)+";"), "with its includes expanded"},
		"an endless file":   {files{"main": "include /dev/zero;"}, "more than 64 MiB"},
	} {
		if got := load(write(t, test.files), ""); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %.200s, want %s", name, got, test.want)
		}
	}
}
