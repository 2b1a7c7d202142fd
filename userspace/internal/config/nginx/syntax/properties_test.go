package syntax

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func parse(text string) ([]*Directive, error) {
	t, err := newLoader("").parseFile("main", text, 0)
	if err != nil {
		return nil, err
	}
	return t.directives, nil
}

func pick(random *rand.Rand, choices ...string) string { return choices[random.IntN(len(choices))] }

// A printer spells directives in a random way, and notes in each the line where it has put it.
type printer struct {
	strings.Builder
	random *rand.Rand
}

func (p *printer) blank() { p.WriteString(pick(p.random, " ", "\t", "\n", "\r\n", " # \"{;\\\n")) }

func (p *printer) word(word string) {
	quote := pick(p.random, "", `"`, `'`)
	if quote == "" && (word == "" || strings.ContainsAny(word, spaces+`;{}#"'$`)) {
		quote = `"`
	}
	word = strings.ReplaceAll(word, `\`, `\\`)
	if quote != "" {
		word = strings.NewReplacer(quote, `\`+quote, "\n", pick(p.random, "\n", `\n`)).Replace(word)
	}
	p.WriteString(quote + word + quote)
	p.blank()
}

func (p *printer) print(directives []*Directive) {
	for _, d := range directives {
		p.blank()
		d.File, d.Line = "main", 1+strings.Count(p.String(), "\n")
		p.word(d.Name)
		condition := d.IsBlock && d.Name == "if"
		if condition {
			p.word("(")
		}
		for _, arg := range d.Args {
			p.word(arg)
		}
		if condition {
			p.word(")")
		}
		if !d.IsBlock {
			p.WriteString(";")
			continue
		}
		p.WriteString("{")
		p.print(d.Block)
		p.WriteString("}")
	}
}

func wantRoundTrip(t *testing.T, random *rand.Rand, directives []*Directive) {
	t.Helper()
	p := printer{random: random}
	p.print(directives)
	again, err := parse(p.String())
	if err != nil || !reflect.DeepEqual(again, directives) {
		t.Fatalf("%q gave %v\n%q, want\n%q", p.String(), err, outline(again), outline(directives))
	}
}

func randomText(random *rand.Rand, most int) string {
	var text strings.Builder
	for range random.IntN(most + 1) {
		text.WriteString(pick(random, "a", "n", "é", " ", " ", "\n", "\r", "\t", ";", "{", "}", "#", `"`, `'`, `\`, "$", "${", "(", ")"))
	}
	return text.String()
}

func randomTree(random *rand.Rand, depth int) (directives []*Directive) {
	for range random.IntN(4) {
		d := &Directive{Name: randomText(random, 3), IsBlock: depth > 0 && random.IntN(2) == 0}
		for range random.IntN(4) {
			d.Args = append(d.Args, randomText(random, 6))
		}
		if d.IsBlock {
			d.Block = randomTree(random, depth-1)
			if len(d.Args) > 0 {
				d.Name = pick(random, d.Name, "if")
			}
		}
		directives = append(directives, d)
	}
	return directives
}

func TestAnySpellingOfATreeReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		wantRoundTrip(t, random, randomTree(random, 3))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("http { server { if ($a ~ \"b\") { return 200 '${c}\\n'; } } } # d\n")
	f.Add("a_by_lua_block { x = {[==[}]==], '}'} -- }\n} b;")
	f.Fuzz(func(t *testing.T, text string) {
		// An include would read the machine's files, and quoting may double a word's length.
		if strings.Contains(text, "include") || len(text) > maxWord/4 {
			return
		}
		directives, err := parse(text)
		if err == nil {
			wantRoundTrip(t, rand.New(rand.NewPCG(1, 1)), directives)
			return
		}
		fault, ok := errors.AsType[*Error](err)
		if !ok || fault.Line < 1 || fault.Line > 1+strings.Count(text, "\n") {
			t.Fatalf("%v names no line of %q", err, text)
		}
	})
}

// A `types` block takes any words, and `nginx -t` warns of each one after a line's first that it
// has met before. With every line given twice, it so tells how it has read them all.
func TestAgreesWithNginx(t *testing.T) {
	nginx := testhost.RequireProgram(t, "nginx")
	random := rand.New(rand.NewPCG(2, 2))
	texts := []string{`a"b c'd e#f g}`, `"a;" '{' "#"`, `\"a\' \\ \t \. b\ c \;`, `${a}b $c ${{d`, `"a")b`, "a #b\nc", `"a"b`, `a }`, `$a{`}
	for range 150 {
		texts = append(texts, randomText(random, 7))
	}
	accepted := 0
	for _, text := range texts {
		dir := write(t, files{
			"types": "type " + text + ";",
			"main":  "pid pid; events {} http { access_log off; types { include types; include types; } }\nstop;",
		})
		// The unknown directive ends the run before nginx makes any file.
		output, _ := exec.Command(nginx, "-t", "-p", dir, "-c", dir+"/main", "-e", "stderr").CombinedOutput()
		theirs := strings.Contains(string(output), `unknown directive "stop"`)
		lines, err := Load(dir+"/types", "")
		ours := err == nil
		for _, line := range lines {
			ours = ours && !line.IsBlock
		}
		if ours != theirs {
			t.Errorf("%q: we say %v, and nginx\n%s", text, err, output)
		}
		if !ours || !theirs {
			continue
		}
		accepted++
		wantWarnedOf(t, lines, string(output))
	}
	if accepted < len(texts)/5 || accepted > len(texts)*4/5 {
		t.Errorf("%d of %d texts are valid, which tests little of one side", accepted, len(texts))
	}
}

func wantWarnedOf(t *testing.T, lines []*Directive, output string) {
	t.Helper()
	const warning = "duplicate extension "
	seen, count := map[string]bool{}, 0
	for _, line := range lines {
		for _, word := range line.Args {
			if !strings.Contains(output, fmt.Sprintf(`%s"%s", content type: "%s"`, warning, word, line.Name)) {
				t.Errorf("we read %q, and nginx\n%s", outline(lines), output)
			}
			seen[word] = true
			count += 2
		}
	}
	if strings.Count(output, warning) != count-len(seen) {
		t.Errorf("we read %q, and nginx more:\n%s", outline(lines), output)
	}
}

func TestIncludesInTheOrderOfNginx(t *testing.T) {
	nginx := testhost.RequireProgram(t, "nginx")
	tree := files{"main": "events {} http { types { first x; include d*/[!c]*; } }\nstop;"}
	for _, name := range []string{"d/b", "d/B", "d/10", "d/9", "d/c", "d/.a", "d-e/a", "d.f/a", "dd/a"} {
		tree[name] = name + " x;"
	}
	dir := write(t, tree)
	output, _ := exec.Command(nginx, "-t", "-p", dir, "-c", dir+"/main", "-e", "stderr").CombinedOutput()
	types := must.Get(Load(dir+"/main", ""))[1].Block[0].Block
	for i, line := range types[1:] {
		if !strings.Contains(string(output), fmt.Sprintf(`content type: %q, previous content type: %q`, line.Name, types[i].Name)) {
			t.Errorf("we read %s after %s, and nginx\n%s", line.Name, types[i].Name, output)
		}
	}
	if len(types)-1 != strings.Count(string(output), "duplicate extension") {
		t.Errorf("we read %d files, and nginx\n%s", len(types)-1, output)
	}
}
