package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
)

// draft is the one that every editor reads.
const draft = "http://json-schema.org/draft-07/schema#"

const includeKey = "include"

type object = map[string]any

// JSON returns the schema of a main file of this form, and of the files that its lists may include.
func JSON(main *Form) ([]byte, error) {
	w := writer{names: map[*Form]string{}}
	items := []object{Text(), reference(includeKey)}
	itemKeys := map[string]bool{includeKey: true}
	main.Walk("", func(path string, form *Form) {
		if form.Item == nil || form.Item.Keys == nil {
			return
		}
		w.names[form.Item] = path
		items = append(items, reference(path))
		for key := range form.Item.Keys {
			itemKeys[key] = main.Keys[key] == nil
		}
	})
	maps.DeleteFunc(itemKeys, func(_ string, onlyInItems bool) bool { return !onlyInItems })

	texts := w.schema(&Form{Item: &Form{Scalars: []Scalar{Text()}}})
	definitions := object{
		"main":     w.schema(main),
		"fragment": anyOf(listOf(items)),
		includeKey: object{"type": "object", "properties": object{includeKey: texts}, "required": []string{includeKey}, "additionalProperties": false},
	}
	for item, name := range w.names {
		definitions[name] = w.schema(item)
	}
	// A file is taken for a main one unless its top says otherwise, which keeps an editor's advice to the point.
	return json.MarshalIndent(object{
		"$schema":     draft,
		"if":          object{"type": []string{"object", "null"}, "propertyNames": object{"not": object{"enum": slices.Sorted(maps.Keys(itemKeys))}}},
		"then":        reference("main"),
		"else":        anyOf([]object{reference("main"), reference("fragment")}),
		"definitions": definitions,
	}, "", "  ")
}

// A writer refers by name to the items that are mappings, since they recur and may have files of their own.
type writer struct{ names map[*Form]string }

func (w writer) schema(f *Form) object { return anyOf(w.choices(f)) }

// choices puts the long form first, because editors report on the first of equally bad matches.
func (w writer) choices(f *Form) (choices []object) {
	switch {
	case f.Same != nil:
		choices = w.item(f)
	case f.Item != nil:
		choices = listOf(append(w.item(f.Item), reference(includeKey)))
	case f.Values != nil:
		choices = []object{{"type": []string{"object", "null"}, "additionalProperties": w.schema(f.Values)}}
	case f.Keys != nil:
		choices = []object{w.section(f)}
	}
	for _, scalar := range f.scalars() {
		choices = append(choices, scalar)
	}
	return choices
}

func (w writer) item(f *Form) []object {
	if f.Same != nil {
		f = f.Same
	}
	if name, named := w.names[f]; named {
		return []object{reference(name)}
	}
	return w.choices(f)
}

func (w writer) section(f *Form) object {
	properties := object{}
	for key, form := range f.Keys {
		property := maps.Clone(w.schema(form))
		if form.Description != "" {
			property["description"] = form.Description
			property["markdownDescription"] = form.Description
		}
		properties[key] = property
	}
	section := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	if len(f.Required) > 0 {
		section["type"], section["required"] = "object", f.Required
	}
	if f.FreePrefix != "" {
		section["patternProperties"] = object{"^" + regexp.QuoteMeta(f.FreePrefix): object{}}
	}
	return section
}

// listOf returns the choices for a list, which one item may stand for.
func listOf(item []object) []object {
	return append([]object{{"type": []string{"array", "null"}, "items": anyOf(item)}}, item...)
}

func reference(name string) object { return object{"$ref": "#/definitions/" + name} }

// anyOf leaves out repeats.
func anyOf(choices []object) object {
	var distinct []object
	for _, choice := range choices {
		if !slices.ContainsFunc(distinct, func(other object) bool { return reflect.DeepEqual(other, choice) }) {
			distinct = append(distinct, choice)
		}
	}
	if len(distinct) == 1 {
		return distinct[0]
	}
	return object{"anyOf": distinct}
}
