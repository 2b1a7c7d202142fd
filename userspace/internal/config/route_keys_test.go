package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// routeExamples has a value for each matcher and action. That of an action names every file and upstream that it can.
var routeExamples = map[string]string{
	"host": "a.test", "path": "/a", "exact_path": "/a", "path_regex": "a+", "methods": "CONNECT",
	"from": "198.18.0.0/24", "sni": "a.test", "rpc_methods": "1-2",
	"headers": "{A: b}", "cookies": "{a: {present: false}}", "query": "{a: {regex: b}}", "uri": "/a", "query_string": "a",
	"client_cert": "CN=a", "rerouted": "false", "exists": "{root: /srv, path: /a, kind: file}",

	"proxy":    "http://a.test",
	"respond":  "{body: a}",
	"redirect": "/a",
	"files":    "{root: /srv, otherwise: 'http://a.test'}",
	"php":      "{root: /srv, server: 'fastcgi://a.test:9000', otherwise: {proxy: 'http://a.test'}}",
	"hub":      "hub.token",
	"connect":  "{allow: 'a.test:443'}",
	"reroute":  "true, rewrite: /a",
	"routes":   "[{respond: {}}]",
}

func exampleOf(t *testing.T, key string) string {
	t.Helper()
	if routeExamples[key] == "" {
		t.Fatalf("routeExamples lacks %q", key)
	}
	return key + ": " + routeExamples[key]
}

// fieldsOf names the fields of a struct that are set, and those that are not.
func fieldsOf(value any) (set, unset []string) {
	for field, content := range reflect.ValueOf(value).Fields() {
		if content.IsZero() {
			unset = append(unset, field.Name)
		} else {
			set = append(set, field.Name)
		}
	}
	return set, unset
}

func TestEveryMatcherHasItsKey(t *testing.T) {
	filled := []string{"Not"} // which holds the others
	for _, matcher := range matchers {
		protocol := matcher.protocols[0]
		text := withRoutesOn(protocol, "{"+exampleOf(t, matcher.key)+", limit: {requests: 1/s}, proxy: '"+exampleServer(protocol)+"'}")
		config := mustParse(t, text)
		set := config.Listeners[0].Routes[0].Match
		fields, _ := fieldsOf(set)
		filled = append(filled, fields...)
		expect(t, matcher.key+" after gob", throughGob(t, config), config)
		expect(t, matcher.key+"'s limit when read again", mustParse(t, text).Limits, config.Limits)
		if protocol == ProtocolHTTP {
			_, err := parseString(withRoutes("{" + exampleOf(t, matcher.key) + ", " + exampleOf(t, "connect") + "}"))
			expect(t, "checkConnectCanMatch refuses "+matcher.key, err != nil, set.Compile().Has(match.ReadsPath) || strings.HasPrefix(matcher.key, "query"))
		}
	}
	_, all := fieldsOf(match.Set{})
	expect(t, "the fields of match.Set that matchers fills", slices.Compact(slices.Sorted(slices.Values(filled))), slices.Sorted(slices.Values(all)))
}

func TestANewMatcherRenamesNoLimit(t *testing.T) {
	config := mustParse(t, withRoutes(
		"{host: a.test, path: [/a, /b], methods: GET, from: 198.18.0.0/24, limit: {requests: 1/s}, respond: {}}",
		"{name: named, routes: [{limit: {requests: 1/s}, respond: {status: 404}}]}",
	))
	expect(t, "names", slices.Sorted(maps.Keys(config.Limits)), []string{":80 /a #0bc79b17", ":80 named #669621e4"})

	type grown struct{ A, B, C, D, E, F, G, H, New []string }
	expect(t, "unset", spellMatchers(grown{}), spellMatchers(match.Set{}))
	expect(t, "set", spellMatchers(grown{New: []string{"a"}}), `{[] [] [] [] [] [] [] [] New:["a"]}`)
}

// filesIn finds every File below a value.
func filesIn(value reflect.Value) (files []File) {
	switch value.Kind() {
	case reflect.Pointer:
		return filesIn(value.Elem())
	case reflect.Slice:
		for _, item := range value.Seq2() {
			files = append(files, filesIn(item)...)
		}
	case reflect.Struct:
		if value.Type() == reflect.TypeFor[File]() {
			return []File{value.Interface().(File)}
		}
		for _, field := range value.Fields() {
			files = append(files, filesIn(field)...)
		}
	}
	return files
}

func TestEveryActionHasItsKeyAndDeclaresWhatItUses(t *testing.T) {
	filled := []string{"Position", "Name", "Match", "StripPrefix", "AddPrefix", "Rewrite", "ForceGet", "Settings"} // which are no actions
	for _, action := range new(decoder).actions() {
		config := mustParse(t, withRoutes("{"+exampleOf(t, action.key)+"}"))
		listener := config.Listeners[0]
		route := listener.Routes[0]
		fields, _ := fieldsOf(route)
		filled = append(filled, fields...)
		expect(t, action.key+" after gob", throughGob(t, config), config)
		for _, file := range distinct(filesIn(reflect.ValueOf(route))) {
			expect(t, "namedFiles.addRoute lists "+file.Path, slices.Contains(config.Files(), file), true)
		}
		for name := range config.Upstreams {
			expect(t, "Listener.upstreams lists that of "+action.key, slices.Contains(listener.upstreams(), name), true)
		}
	}
	_, all := fieldsOf(Route{})
	for _, field := range all {
		expect(t, "a key in decoder.actions fills Route."+field, slices.Contains(filled, field), true)
	}
}

func TestAnOpenGuardIsFoundWhateverTheAction(t *testing.T) {
	for _, action := range new(decoder).actions() {
		example := exampleOf(t, action.key)
		config := mustParse(t, withRoutes("{from: 198.18.0.0/24, "+example+"}", "{"+example+"}"))
		expect(t, "audit.conductOf takes two of "+action.key+" for the same", len(config.Mended), 1)
	}
}
