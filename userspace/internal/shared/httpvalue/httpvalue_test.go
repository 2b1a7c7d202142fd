package httpvalue

import (
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

func agreesWithPackageURL(t rapid.TB, query string) {
	got := url.Values{}
	for name, value := range Parameters([]byte(query)) {
		text := string(AppendUnescaped(nil, value))
		if !Spells(value, text) || Spells(value, text+"a") || Spells(append([]byte("a"), value...), text) {
			t.Errorf("Spells and AppendUnescaped disagree on %q", value)
		}
		got.Add(string(AppendUnescaped(nil, name)), text)
	}
	if want, err := url.ParseQuery(query); err == nil && !reflect.DeepEqual(got, want) {
		t.Errorf("%q gives %v, want %v", query, got, want)
	}
}

func TestQueriesAreReadAsPackageURLReadsThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { agreesWithPackageURL(t, rapid.StringMatching(`[a2f%+=&]{0,20}`).Draw(t, "query")) })
	if got := string(AppendUnescaped(nil, []byte("100%+%4"))); got != "100% %4" {
		t.Errorf("bad escapes became %q", got)
	}
}

func TestCookiesComeFromEveryField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.StringMatching(`[a-z_]{1,4}`), rapid.StringMatching(`[a-z=, ]{0,6}`)).Draw(t, "cookies")
		var header message.Header
		header.Add("Other", "x=y")
		for name, value := range want {
			header.Add("cookie", "; "+(&http.Cookie{Name: name, Value: value}).String()+" ;")
		}
		got := map[string]string{}
		for name, value := range Cookies(header.Fields) {
			got[string(name)] = string(value)
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestNamesAreReadAsPHPReadsThem(t *testing.T) {
	for name, want := range map[string]bool{
		"a_b": true, "a.b": true, "a+b": true, "a[b": true, "++a_b": true, "a_b[]": true, "a%2Eb%5Bc]": true, "a_b%00c": true,
		"a-b": false, "a_": false, "a_bc": false, "a_b+": false, "": false,
	} {
		if SpellsForPHP([]byte(name), "a_b") != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func FuzzValues(f *testing.F) {
	f.Add(`a=b+c&%61=%zz; d="e"`)
	f.Fuzz(func(t *testing.T, text string) {
		agreesWithPackageURL(t, text)
		for name := range Cookies([]message.Field{{Name: []byte("Cookie"), Value: []byte(text)}}) {
			if len(name) == 0 {
				t.Errorf("%q has a cookie with no name", text)
			}
		}
	})
}
