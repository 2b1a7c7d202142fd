package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func spell(n *node) string {
	if n == nil {
		return "nothing"
	}
	text := fmt.Sprintf("(%d %q line %d under %q size %d", n.kind, n.text, n.position.Line, n.key, n.size)
	for _, item := range n.items {
		text += " " + spell(item)
	}
	for _, entry := range n.entries {
		text += " " + spell(entry.key) + ":" + spell(entry.value)
	}
	return text + ")"
}

// checkParts reports whether the text was read in parts.
func checkParts(t fataler, text string, maxLines int) bool {
	d := newDecoder(Sources{}, storedTree{})
	s, text := (&origin{decoder: d, content: []byte(text)}).newSource("main")
	if !s.checkCharacters() {
		return false
	}
	inParts := s.readInParts("key", maxLines)
	if len(d.errors) > 0 {
		t.Fatalf("%q left %v", text, d.errors)
	}
	if inParts == nil {
		return false
	}
	if whole := s.readWhole(text, "key"); spell(whole) != spell(inParts) || len(d.errors) > 0 {
		t.Fatalf("%q\nin parts: %s\nwhole:    %s %v", text, spell(inParts), spell(whole), d.errors)
	}
	return true
}

var listItems = []string{
	"- a", "- {a: b, c: [d]}", "- a: b\n  c: d", "- a:\n  - b\n  - c\n  - d", "- a:", "- ", "-\n  a: b", "- - a\n  - b", "", "# - a",
	"- &x {a: b}", "- *x", "- <<: *x\n  c: d", "- |\n  - a\n  - b\n  - c", "- a: |+\n    b\n", "- >-\n  a\n\n  b", "- a\n  b",
	"- \"a\n- b\n- c\n- d\"", "- 'a\n  b'", "- [a,\n  b]", "- [a,\n- b,\n- c,\n- d]", "- a # b", "- &y", "b: c", "---", "- \"\\uE0000\"",
}

func TestAFileReadInPartsIsTheSameAsWhole(t *testing.T) {
	items := rapid.SliceOfN(rapid.SampledFrom(listItems), 2, 8)
	inParts := 0
	rapid.Check(t, func(t *rapid.T) {
		indent := "\n" + strings.Repeat(" ", rapid.IntRange(0, 2).Draw(t, "indent"))
		list := strings.ReplaceAll("\n"+strings.Join(items.Draw(t, "items"), "\n"), "\n", indent)
		frame := rapid.SampledFrom([]string{"%s", "k:%s\n", "j: &x {a: b}\nk:%s\nl: *x\n", "k: |%s\nl: m"}).Draw(t, "frame")
		if checkParts(t, fmt.Sprintf(frame, list), rapid.IntRange(2, 8).Draw(t, "lines")) {
			inParts++
		}
	})
	if inParts == 0 {
		t.Error("no file was read in parts")
	}
}

func FuzzReadInParts(f *testing.F) {
	for _, item := range listItems {
		f.Add("k:\n- &x {a: b}\n" + item + "\n- y\n" + item + "\n- z\nl: m\n")
	}
	f.Fuzz(func(t *testing.T, text string) { checkParts(t, text, 4) })
}

func manyHosts(count int) string {
	var text strings.Builder
	text.WriteString("listeners:\n- address: ':80'\n  routes:\n")
	for i := range count {
		fmt.Fprintf(&text, "  - host: h%d.example.com\n    proxy: http://127.0.0.1:3000\n", i)
	}
	return text.String()
}

func TestALongListIsReadInParts(t *testing.T) {
	text := manyHosts(3000)
	s, text := (&origin{decoder: newDecoder(Sources{}, storedTree{}), content: []byte(text)}).newSource("main")
	if parts := findParts(s.lines, partLines); len(parts) != 6 || !checkParts(t, text, partLines) {
		t.Errorf("it is not; the parts are %v", parts)
	}
}

func TestAConfigurationKeepsLittleForEachHost(t *testing.T) {
	const hosts, maxBytes = 5500, 850
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // for what pools held
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	config := mustParse(t, manyHosts(hosts))
	each := (heap() - before) / hosts
	if spare := cap(config.Listeners[0].Routes) - hosts; each > maxBytes || spare > hosts/100 {
		t.Errorf("it keeps %d bytes, and room for %d more routes", each, spare)
	}
}
