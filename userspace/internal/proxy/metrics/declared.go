package metrics

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// A declaration is what the tags of a field say. report/counters.go describes them.
type declaration struct {
	kind, name, help string
	label            label // its value is empty unless the tag gives one
	labelsRest       bool  // the field is no metric, but the label's value for the rest of its struct
}

var declarations sync.Map // of each struct type, a []declaration by field

func declarationsOf(t reflect.Type) []declaration {
	if known, found := declarations.Load(t); found {
		return known.([]declaration)
	}
	var all []declaration
	for field := range t.Fields() {
		d := declaration{help: field.Tag.Get("help")}
		d.label.name, d.label.value, _ = strings.Cut(field.Tag.Get("label"), "=")
		for _, kind := range []string{"counter", "gauge"} {
			if name := field.Tag.Get(kind); name != "" {
				d.kind, d.name = kind, name
			}
		}
		d.labelsRest = d.name == "" && d.label.name != "" && d.label.value == ""
		all = append(all, d)
	}
	declarations.Store(t, all)
	return all
}

// declared adds a sample for every counter and gauge that the types in a report declare.
func (p page) declared(report any) { p.walk(reflect.ValueOf(report), declaration{}, labelSet{}) }

func (p page) walk(v reflect.Value, d declaration, labels labelSet) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			p.walk(v.Elem(), d, labels)
		}
	case reflect.Struct:
		p.walkFields(v, d, labels)
	case reflect.Map:
		for key, value := range v.Seq2() {
			p.walk(value, d, labels.with(label{d.label.name, key.String()}))
		}
	case reflect.Slice:
		for i := range v.Len() {
			if d.label.name == "" {
				p.walk(v.Index(i), d, labels)
			} else {
				p.walk(v.Index(i), d, labels.with(label{d.label.name, strconv.Itoa(i)}))
			}
		}
	default:
		if d.name != "" {
			p.samplesOf(d.kind, d.name, d.help).add(sample{labels: labels.text, value: numberOf(v)})
		}
	}
}

func (p page) walkFields(v reflect.Value, outer declaration, labels labelSet) {
	fields := declarationsOf(v.Type())
	for i, d := range fields {
		switch {
		case !d.labelsRest:
		case v.Field(i).Kind() == reflect.String:
			labels = labels.with(label{d.label.name, v.Field(i).String()})
		default:
			labels = labels.with(label{d.label.name, fmt.Sprint(v.Field(i))})
		}
	}
	for i, d := range fields {
		switch {
		case d.labelsRest:
		case d.label.value == "":
			p.walk(v.Field(i), d, labels)
		default:
			d.kind, d.name, d.help = cmp.Or(d.kind, outer.kind), cmp.Or(d.name, outer.name), cmp.Or(d.help, outer.help)
			p.walk(v.Field(i), d, labels.with(d.label))
		}
	}
}

func numberOf(v reflect.Value) float64 {
	switch {
	case v.CanUint():
		return float64(v.Uint())
	case v.CanInt():
		return float64(v.Int())
	}
	return oneIf(v.Bool())
}
