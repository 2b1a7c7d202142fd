package config

import (
	"errors"

	"github.com/cutwater/cutwater/docs"
	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// The schema has no list of keys. The decoder is run on a probe: a node that has every key it is asked
// for, and notes in a form whether it is read as a section, as a list or by a parser. A probe yields no
// value and reports no error, so a decoder must read each key whatever the values of the others.

// Schema returns the JSON Schema of the main file and of those that it includes.
func Schema() ([]byte, error) {
	main := probeForms()
	main.Describe(docs.Configuration, referenceSections) // a test holds that no row strays
	return schema.JSON(main)
}

// referenceSections says whose keys stand under each heading of the reference that is not itself a path of keys.
var referenceSections = map[string][]string{
	"Trusted proxies":       {""},
	"Matchers":              {"listeners.routes"},
	"Testing for a file":    {"listeners.routes.exists"},
	"Actions":               {"listeners.routes"},
	"Targets":               {"listeners.routes"},
	"Error pages":           {"listeners.routes.errors"},
	"Settings":              {"listeners.routes"},
	"tcp and rpc listeners": {"listeners.routes"},
	"Header edits":          {"listeners.routes.request_headers", "listeners.routes.response_headers"},
	"Limits":                {"listeners.routes.limit"},
	"PHP":                   {"listeners.routes.php"},
	"Hubs":                  {"listeners.routes.hub"},
}

func probeForms() *schema.Form {
	d, main := newDecoder(Sources{}, storedTree{}), &schema.Form{}
	d.decodeSections((&origin{decoder: d}).probe(main))
	return main
}

func (o *origin) probe(form *schema.Form) *node {
	return &node{origin: &origin{decoder: o.decoder, form: form}, kind: probe}
}

// probeBelow returns a probe for the form in slot, which an earlier reading may have made.
func (n *node) probeBelow(slot **schema.Form) *node {
	if *slot == nil {
		*slot = &schema.Form{}
	}
	return n.probe(*slot)
}

// recurs reports whether n is a probe for a list's item that is read as first was, and must not be read again.
func (n *node) recurs(first *node) bool {
	if !n.is(probe) || first == nil {
		return false
	}
	n.form.Same = first.form
	return true
}

// A kindError is a parser's error that also tells the schema all that the parser takes, but for "none".
type kindError struct {
	error
	takes []schema.Scalar
}

func expecting(err error, takes ...schema.Scalar) error { return kindError{err, takes} }

// scalarsOf learns what a parser takes from how it refuses nonsense.
func scalarsOf[T any](from parser[T]) []schema.Scalar {
	_, err := from("\x00")
	kind, found := errors.AsType[kindError](err)
	if !found {
		return []schema.Scalar{schema.Text()}
	}
	if _, err := from("none"); err == nil {
		return extend(kind.takes, []schema.Scalar{schema.Enum("none")})
	}
	return kind.takes
}
