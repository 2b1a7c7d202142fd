package config

import (
	"fmt"
	"strings"
	"testing"
)

func withPHP(keys string) string {
	return withRoutes("{php: {root: /srv, server: 'fastcgi://a.test:9000', " + keys + "}}")
}

func TestTheFrontControllerIsTheFirstScriptOfTheIndex(t *testing.T) {
	for keys, want := range map[string]string{
		"": "/index.php", "index: [a.html, b.php, c.php]": "/b.php", "index: none": "", "fallback: none": "", "fallback: /a/b.html": "/a/b.html",
	} {
		cfg, err := parseString(withPHP(keys))
		if err != nil {
			t.Fatal(err)
		}
		if got := cfg.Listeners[0].Routes[0].PHP.Fallback; got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestBadPHP(t *testing.T) {
	var many strings.Builder
	for i := range maxParams + 1 {
		fmt.Fprintf(&many, "A%d: a, ", i)
	}
	expectRefusals(t, [][]string{
		{withRoutes("{php: {root: /srv}}"), `4: needs "server"`},
		{withRoutes("{php: {root: /srv, server: 'http://a.test'}}"), "4: does not speak FastCGI"},
		{withPHP("hide: none"), "4: would serve the source"},
		{withPHP("fallback: index.php"), "4: below the root"},
		{withPHP("fallback: /../index.php"), "4: below the root"},
		{withPHP("fallback: '/index.php?a'"), "4: below the root"},
		{withPHP("params: {'A B': c}"), "4: not the name of a variable"},
		{withPHP("params: {CONTENT_LENGTH: none}"), "4: always the length"},
		{withPHP("params: {A: '{scriptname}'}"), "4: {script_name}"},
		{withPHP(`params: {A: "\0"}`), "4: has a NUL"},
		{withPHP("params: {" + many.String() + "}"), "4: at most 100"},
	})
}
