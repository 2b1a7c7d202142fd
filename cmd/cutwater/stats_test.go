package main

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/cutwater/cutwater/userspace"
)

func TestStatsPrintsEveryNumberOfItsSections(t *testing.T) {
	numbers := map[uint64]string{}
	var fill func(v reflect.Value, path string)
	fill = func(v reflect.Value, path string) {
		switch v.Kind() {
		case reflect.Uint64:
			v.SetUint(uint64(100 + len(numbers))) // too small for a comma, or for KiB
			numbers[v.Uint()] = path
		case reflect.Pointer:
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), path)
		case reflect.Struct:
			for field, value := range v.Fields() {
				fill(value, path+"."+field.Name)
			}
		}
	}
	var stats userspace.Stats
	fill(reflect.ValueOf(&stats).Elem(), "Stats")

	var text strings.Builder
	p := page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	describeTotals(&p, stats)
	p.columns.Flush()
	for number, path := range numbers {
		if !strings.Contains(text.String(), fmt.Sprintf(" %d", number)) {
			t.Errorf("describeTotals leaves out %s", path)
		}
	}
}
