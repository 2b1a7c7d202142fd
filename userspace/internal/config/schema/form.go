// Package schema writes a JSON Schema from the forms that a configuration's values may take.
// It knows no key: the decoder fills in the forms.
package schema

import (
	"maps"
	"slices"
	"strings"
)

// A Form is all the ways in which one value may be written.
type Form struct {
	// Description is one line of Markdown.
	Description string

	// Scalars are the plain values that it takes.
	Scalars []Scalar
	// Item is the form of its items, if it is a list. One item may stand for the list.
	Item *Form
	// Values is the form of its values, if it is a mapping whose keys the user chooses.
	Values *Form

	// Keys is not nil for a mapping with fixed keys.
	Keys     map[string]*Form
	Required []string
	// Short is the key whose value a lone scalar stands for, if any.
	Short string
	// FreePrefix starts the keys that may hold anything, if any may.
	FreePrefix string

	// Same is set instead of Item, Values and Keys on a value that repeats a list's item above it.
	Same *Form
}

// Key returns the form of a key, and adds the key if it is new.
func (f *Form) Key(name string) *Form {
	if f.Keys[name] == nil {
		f.Keys[name] = &Form{}
	}
	return f.Keys[name]
}

// scalars returns what a lone scalar may be, through short forms and lists of one.
func (f *Form) scalars() []Scalar {
	switch {
	case f.Short != "":
		return slices.Concat(f.Scalars, f.Key(f.Short).scalars())
	case f.Item != nil:
		return slices.Concat(f.Scalars, f.Item.scalars())
	}
	return f.Scalars
}

// Walk visits f and all the forms below it, each with its keys joined by dots. An item has its list's path.
func (f *Form) Walk(path string, visit func(path string, form *Form)) {
	visit(path, f)
	if f.Item != nil {
		f.Item.Walk(path, visit)
	}
	if f.Values != nil {
		f.Values.Walk(path, visit)
	}
	for _, key := range slices.Sorted(maps.Keys(f.Keys)) {
		f.Keys[key].Walk(join(path, key), visit)
	}
}

func join(path, key string) string { return strings.TrimPrefix(path+"."+key, ".") }
