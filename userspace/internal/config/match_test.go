package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

func TestValueMatchersAndNot(t *testing.T) {
	config := mustParse(t, withRoutes(`{host: ["App.*", "**.Example.com:443"], headers: {X-B: [1, {regex: b}, {present: false}], X-A: {present: true}}, `+
		`rerouted: false, not: [{methods: POST}, {not: {query_string: ""}}], respond: {}}`))
	expect(t, "matchers", config.Listeners[0].Routes[0].Match, match.Set{
		Hosts: []string{"app.*", "**.example.com"},
		Contents: []match.Content{
			{Name: "x-a", Values: match.Values{Present: true}},
			{Name: "x-b", Values: match.Values{Texts: []string{"1"}, Regexps: []string{"b"}, Absent: true}},
		},
		Rerouted: []bool{false},
		Not:      []match.Set{{Methods: []string{"POST"}}, {Not: []match.Set{{Contents: []match.Content{{Part: match.QueryString, Values: match.Values{Texts: []string{""}}}}}}}},
	})
	expect(t, "after gob", throughGob(t, config), config)
	expectToFitSchema(t, config)
	expect(t, "label", config.Listeners[0].Routes[0].Conditions().Label(), "app.* direct header x-a header x-b not(POST) not(not(query_string))")
}

func TestBadMatchers(t *testing.T) {
	var names []string
	for i := range maxMatchedNames + 1 {
		names = append(names, fmt.Sprintf("a%d: b", i))
	}
	for matcher, want := range map[string]string{
		"headers: {}":                             "at least one name",
		"headers: X-A":                            "expected keys",
		"headers: {X-A: []}":                      "at least one value",
		"headers: {X-A: }":                        "at least one value",
		"headers: {X-A: {}}":                      `"regex" or "present"`,
		"headers: {X-A: {regexp: a}}":             `did you mean "regex"`,
		"headers: {X-A: {regex: '(?!a)'}}":        "look-around",
		"headers: {X-A: {regex: a, present: on}}": "not both",
		"headers: {X-A: a, x-a: b}":               "twice",
		"headers: {'X A': a}":                     "not a header's name",
		"headers: {Content-Length: 0}":            "routes never see it",
		"cookies: {a=b: c}":                       "not a cookie's name",
		"query: {'': c}":                          "query_string",
		"uri: a?b":                                "start with a slash",
		"rerouted: twice":                         "neither true nor false",
		"not: {}":                                 "needs a matcher",
		"not: []":                                 "at least one value",
		"not: POST":                               "expected keys",
		"not: {method: POST}":                     `did you mean "methods"`,
		"not: {sni: a.test}":                      "use host",
		"host: 'a.b.*'":                           "a wildcard is",
		"host: '*.a.*'":                           "a wildcard is",
		"host: '**.192.0.2.1'":                    "a wildcard is",

		"query: {" + strings.Join(names, ", ") + "}":                      "more than 64",
		strings.Repeat("not: {", 9) + "path: /a" + strings.Repeat("}", 9): "more than 8 deep",
	} {
		_, err := parseString(withRoutes("{respond: {}, " + matcher + "}"))
		expectProblems(t, problemsOf(t, err), "4: "+want)
	}
}

func TestTheOrderOfNamesRenamesNoLimit(t *testing.T) {
	nameOf := func(matchers string) string {
		return slices.Collect(maps.Keys(mustParse(t, withRoutes("{"+matchers+", limit: 1/s, respond: {}}")).Limits))[0]
	}
	name := nameOf("not: {headers: {A: 1, B: 2}}")
	expect(t, "reordered", nameOf("not: {headers: {b: 2, a: 1}}"), name)
	expect(t, "with another value", nameOf("not: {headers: {A: 1, B: 3}}") == name, false)
	expect(t, "spelling", spellMatchers(match.Set{Rerouted: []bool{true}, Not: []match.Set{{Contents: []match.Content{{Name: "a", Values: match.Values{Absent: true}}}}}}),
		`{[] [] [] [] [] [] [] [] Rerouted:[true] Not:[{[] [] [] [] [] [] [] [] Contents:["header \"a\" [] [] false true"]}]}`)
}

func TestAuditsOfValueMatchersAndNot(t *testing.T) {
	for _, c := range []struct{ routes, warnings, mended []string }{
		{routes: []string{"{query: {a: {present: true}}, APP}", "{query: {a: 1, b: 2}, OTHER}"}, warnings: []string{"5: matches first"}},
		{routes: []string{"{not: {path: /a}, APP}", "{path: /b, OTHER}", "{path: /a/b, OTHER}"}, warnings: []string{"5: matches first"}},
		{routes: []string{"{host: '**.a', APP}", "{host: '*.b.a', APP}", "{host: 'x.*', APP}"}, warnings: []string{"5: matches first"}},
		{routes: []string{"{path_regex: ^/a, APP}", "{path: /ab, OTHER}"}, warnings: []string{"5: matches first"}},
		{routes: []string{"{not: {methods: POST}, routes: [{methods: POST, APP}]}"}, warnings: []string{"4: its group rules out"}},
		{routes: []string{"{not: {path: /a}, REFUSE}", "{TUNNEL}"}},
		{routes: []string{"{host: '*.a', APP}", "{host: '**.a', APP}"}},
		{routes: []string{"{query: {a: 1}, routes: [{query: {a: 2}, APP}]}"}},
		{routes: []string{"{not: {query: {a: 1}}, APP}", "{not: {query: {a: 1}}, REFUSE}"}},
		{routes: []string{"{path: /admin, OFFICE, APP}", "{not: {OFFICE}, REFUSE}", "{APP}"}},
		{routes: []string{"{path: /admin, not: {OFFICE}, REFUSE}", "{routes: [{path: /admin, OFFICE, APP}, {APP}]}"}},
		{routes: []string{"{path: /b, not: {OFFICE}, REFUSE}", "{path: /admin, OFFICE, APP}", "{APP}"}, mended: []string{"5: c.yaml:6"}},
		{routes: []string{"{path: /admin, OFFICE, APP}", "{headers: {X-Key: {present: false}}, REFUSE}", "{APP}"}},
		{routes: []string{"{host: x.a, OFFICE, APP}", "{host: 'x.*', path: /b, REFUSE}", "{APP}"}},
		{routes: []string{"{host: x.a, OFFICE, APP}", "{host: y.a, REFUSE}", "{host: '**.a', APP}"}, mended: []string{"4: c.yaml:6"}},
		{routes: []string{"{cookies: {a: 1}, OFFICE, APP}", "{cookies: {a: {present: false}}, REFUSE}", "{APP}"}, mended: []string{"4: c.yaml:6"}},
	} {
		config := audited(t, c.routes...)
		expectProblems(t, config.Warnings, c.warnings...)
		expectProblems(t, config.Mended, c.mended...)
	}
}

func TestServersAreComparedOnlyWithThoseOfTheirHosts(t *testing.T) {
	const servers = 500
	var routes []string
	for i := range servers {
		routes = append(routes,
			fmt.Sprintf("{host: [s%d.test, www.s%[1]d.test], OFFICE, APP}", i),
			fmt.Sprintf("{host: ['s%d.*', '**.s%[1]d.test'], routes: [{path_regex: ^/a, not: {methods: POST}, REFUSE}, {APP}]}", i+servers))
	}
	a := audit{decoder: newDecoder(Sources{}, storedTree{})}
	branches := branchesOf(audited(t, routes...).Listeners[0].Routes)
	a.closeOpenGuards(branches, nil, nil)
	a.warnOfUnreached(branches, nil, nil)
	if a.comparisons > 10*servers {
		t.Errorf("%d comparisons", a.comparisons)
	}
}

func TestACMEAsksForNoPatternAndNoNegatedHost(t *testing.T) {
	routes := mustParse(t, withRoutes("{host: [a.test, 'app.*', '**.b.test'], not: {host: c.b.test}, respond: {}}")).Listeners[0].Routes
	expect(t, "hosts", issuableHosts(routes), []string{"a.test"})
	listed := map[string]bool{"*.b.test": true}
	for wildcard, want := range map[string]bool{"**.b.test": true, "**.test": false, "**.c.b.test": false, "app.*": true} {
		expect(t, wildcard, isCertified(wildcard, listed, nil), want)
	}
	expect(t, "a.* by ACME's", isCertified("a.*", nil, []string{"a.test"}), true)
	expect(t, "app.* by ACME's", isCertified("app.*", nil, []string{"a.test"}), false)
}
