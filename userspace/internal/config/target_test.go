package config

import (
	"strings"
	"testing"
)

func TestBadTargetsAndPages(t *testing.T) {
	for route, want := range map[string]string{
		`{rewrite: a, proxy: "http://a"}`:                                     "must start with a slash",
		`{rewrite: "https://a/", proxy: "http://a"}`:                          `use "redirect"`,
		`{rewrite: "/{1}", proxy: "http://a"}`:                                "nearest path_regex lacks",
		`{path_regex: (a), rewrite: "/{2}", proxy: "http://a"}`:               "nearest path_regex lacks",
		`{path_regex: (a), routes: [{path_regex: b, redirect: "/{1}"}]}`:      "nearest path_regex lacks",
		`{redirect: "/{header.}"}`:                                            "unknown placeholder",
		`{rewrite: /a, add_prefix: /b, proxy: "http://a"}`:                    "cannot be combined",
		`{rewrite: /a, respond: {}}`:                                          "has no effect",
		`{reroute: true}`:                                                     `needs "rewrite"`,
		`{rewrite: /a, reroute: false}`:                                       "can only be true",
		`{force_get: true, files: /srv}`:                                      "has no effect",
		`{respond: {page: true}}`:                                             "needs a status from 400",
		`{respond: {body: a, template: b}}`:                                   `already has "body"`,
		`{response_headers: {remove: "*"}, respond: {}}`:                      "all of a request's fields",
		`{response_headers: {replace: {A: {from: "(", to: b}}}, respond: {}}`: "missing closing )",
		`{errors: {route: {respond: {}}}, respond: {}}`:                       `needs "statuses"`,
		`{errors: {file: a, status: own}, respond: {}}`:                       "no status of its own",
		`{errors: {file: a, statuses: 302}, respond: {}}`:                     "400",
	} {
		if _, err := parseString(withRoutes(route)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", route, err, want)
		}
	}
}

func TestAGroupNamedAsAnOldPlaceholderIsWarnedOf(t *testing.T) {
	config := mustParse(t, withRoutes(`{path_regex: "(?P<path>.*)", redirect: "/a{path}"}`))
	expect(t, "placeholder", config.Listeners[0].Routes[0].Redirect.To[1].Placeholder, Path)
	expect(t, "warnings", len(config.Warnings), 1)
}

func TestPagesWithinAPageAreLeftOut(t *testing.T) {
	config := mustParse(t, withRoutes(`{errors: {statuses: 502, route: {errors: {statuses: 502, route: {respond: {}}}, proxy: "http://b"}}, proxy: "http://a"}`))
	expect(t, "pages", len(config.Listeners[0].Routes[0].Errors[0].Route.Errors), 0)
	expect(t, "warnings", len(config.Warnings), 1)
}

func TestANestedRouteInheritsFromAroundItsHolder(t *testing.T) {
	config := mustParse(t, withRoutes(
		`{max_body: 5, routes: [{max_body: 7, errors: {statuses: 502, route: {basic_auth: users, proxy: "http://b"}}, proxy: "http://a"}]}`))
	listener := config.Listeners[0]
	expect(t, "max_body", listener.Routes[0].Routes[0].Errors[0].Route.MaxBody, 5)
	expect(t, "files", len(config.Files()), 1)
	expect(t, "upstreams", listener.upstreams(), []string{"", "http://a", "http://b"})
	expect(t, "after gob", throughGob(t, config), config)
}
