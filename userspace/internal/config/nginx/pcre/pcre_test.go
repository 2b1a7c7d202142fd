package pcre

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTranslationsMatchAsPCREDoes(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		groups        []string // nil if it does not match
	}{
		{`^/(?<a>x)/(?'b'y)\Z`, "/x/y", []string{"x", "y"}},
		{`^\/[(?!]+$`, "/(?!", []string{}},
		{`^/(?!(a|b)/)(.*)`, "/c/d", []string{"", "c/d"}},
		{`^/(?!(a|b)/)(.*)`, "/a/d", nil},
		{`/\.(?!well-known).*`, "/.well-known/a", nil},
		{`/\.(?!well-known).*`, "/.well-known/.git", []string{}},
		{`/\.(?!well-known).*`, "/.well", []string{}},
		{`\.inc$|^/(\.(?!well-known).*|Tag|a\.(b|c))$|~$`, "/.git", []string{".git", ""}},
		{`\.inc$|^/(\.(?!well-known).*|Tag|a\.(b|c))$|~$`, "/.well-known/a", nil},
		{`^\s[a\s]\v[\v]$`, "\v\v\f\r", []string{}},
		{`\S|[\S]`, "\v", nil},
		{`[\x80-\xff]`, "/中", []string{}},
		{`[\x7F-\xFF]`, "/\xff", []string{}},
		{`[\x80-\xff]`, "/a", nil},
		{`(?i)[\x80-\xff]`, "/ks", nil},
	} {
		p, err := Translate(c.pattern, false)
		if err != nil {
			t.Fatalf("%s: %v", c.pattern, err)
		}
		if groups, found := p.Find(c.text); found != (c.groups != nil) || !slices.Equal(groups, c.groups) {
			t.Errorf("%s on %s: got %q, %v", c.pattern, c.text, groups, found)
		}
	}
}

func TestWhatGoLacksIsRefusedAndWidened(t *testing.T) {
	for pattern, matched := range map[string]string{
		`^/a*(?!b)c`: "/aac", `(?<!a)b`: "cb", `^/(?=a)`: "/a", `^(?!a)b|c`: "ac", `(a)\1`: "aa", `a++`: "a", `^(?!a)(?!b)`: "c", `/(?!a)b`: "/b",
		`^/\xe4\xb8\xad$`: "/中", `[\xe0-\xef]`: "中", `\344`: "中", `/(a(?!b).*|c)d`: "/ad",
	} {
		if p, err := Translate(pattern, false); err == nil {
			t.Errorf("%s became %s, unless %s", pattern, p.Text, p.Unless)
		}
		if !Widen(pattern).Matches(matched) {
			t.Errorf("%s, widened, does not match %s", pattern, matched)
		}
	}
}

func TestALookaheadOfTextHoldsAtEveryPlace(t *testing.T) {
	word := rapid.StringMatching(`[ab/-]{1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		before, ahead, text := word.Draw(t, "before"), word.Draw(t, "ahead"), rapid.StringMatching(`[ab/-]{0,8}`).Draw(t, "text")
		want := false
		for i := range text {
			rest, found := strings.CutPrefix(text[i:], before)
			want = want || found && !strings.HasPrefix(rest, ahead)
		}
		if p, err := Translate(before+"(?!"+ahead+")", false); err != nil || p.Matches(text) != want {
			t.Fatalf("%+v, %v: want %v", p, err, want)
		}
	})
}

func TestRebaseMovesTheStart(t *testing.T) {
	p, _ := Translate(`^/wiki/(\w+)$`, false)
	if moved, ok := p.Rebase("/", "/en/"); !ok || moved.Text != `^/en/wiki/(\w+)$` {
		t.Errorf("got %+v", moved)
	}
	for _, pattern := range []string{`/wiki/`, `^/wiki/?`, `^/wiki/a|^/wiki/b`, `(?i)^/wiki/`} {
		p, _ := Translate(pattern, false)
		if moved, ok := p.Rebase("/wiki/", "/"); ok {
			t.Errorf("%s became %s", pattern, moved.Text)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	f.Add(`^/(?!(a|b)/)(?<rest>.*)`, "/c")
	f.Add(`/\.(?!well-known)[[:alpha:]\]]\Q(\E`, "/.a")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		p, err := Translate(pattern, false)
		if err == nil && p.Matches(text) && p.Excludes(text) {
			t.Errorf("%q matches %q, and excludes it", pattern, text)
		}
		Widen(pattern).Matches(text)
	})
}

func TestANameThatMakesAMatchIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`\^?([ab/.][*+?]?|\(a\|b/\)){1,4}\$?`).Draw(t, "pattern")
		folder, name := rapid.StringMatching(`/([ab]/){0,2}`).Draw(t, "folder"), rapid.StringMatching(`[ab]{1,2}`).Draw(t, "name")
		p, err := Translate(pattern, false)
		if err != nil || p.Matches(folder+name) && !p.Matches(folder) && !p.MayNotice(name) {
			t.Fatal(err)
		}
	})
	if p, _ := Translate(`\.php$|/\.`, false); p.MayNotice("index.html") {
		t.Error("index.html would be routed again for nothing")
	}
}
