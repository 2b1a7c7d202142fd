package outline

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"pgregory.net/rapid"
)

var drawText = rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("\n #:-'\"\\{}[]&*,/ax01."))), rapid.SampledFrom([]string{"No", "null", "1s", "<<"}))

// draw returns a value, and what a reader should make of it.
func draw(t *rapid.T, depth int) (value, read any) {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case kind == 0 && depth < 4:
		return drawMap(t, depth)
	case kind == 1 && depth < 4:
		list, items := List{}, []any{}
		for range rapid.IntRange(0, 3).Draw(t, "items") {
			item, itemRead := drawMap(t, depth+1)
			list, items = append(list, item), append(items, itemRead)
		}
		return list, items
	case kind == 2:
		return Of("a", strings.Repeat("b", minShared)), map[string]any{"a": strings.Repeat("b", minShared)}
	}
	text := drawText.Draw(t, "text")
	return text, text
}

func drawMap(t *rapid.T, depth int) (*Map, map[string]any) {
	m, read := &Map{Comment: drawText.Draw(t, "comment")}, map[string]any{}
	for range rapid.IntRange(0, 3).Draw(t, "entries") {
		key := rapid.OneOf(rapid.Just("shared"), rapid.StringN(0, 8, -1)).Draw(t, "key")
		value, valueRead := draw(t, depth+1)
		m.Set(key, value)
		read[key] = valueRead
	}
	return m, read
}

func TestAnotherReaderGetsTheSameValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, want := drawMap(t, 0)
		text := Style{Shared: []string{"shared"}, Terse: rapid.Bool().Draw(t, "terse")}.Write([]string{drawText.Draw(t, "heading")}, Of("root", value)).Text
		var got map[string]any
		if err := yaml.Unmarshal(text, &got); err != nil || !reflect.DeepEqual(got["root"], want) {
			t.Fatalf("%v: got %q, want %q\n%s", err, got["root"], want, text)
		}
	})
}

func TestAnAnchoredLineBelongsToAllWhoUseIt(t *testing.T) {
	var routes List
	for _, owner := range []string{"first", "second"} {
		route := Of("own", 1).Set("shared", Of("a", strings.Repeat("b", minShared)))
		route.Owner = owner
		routes = append(routes, route)
	}
	document := Style{Shared: []string{"shared"}}.Write(nil, Of("routes", routes))
	for line, want := range map[int][]any{2: nil, 3: {"first"}, 4: {"first", "second"}, 5: {"second"}, 99: nil} {
		if got := document.Owners(line); !slices.Equal(got, want) {
			t.Errorf("line %d belongs to %v, want %v\n%s", line, got, want, document.Text)
		}
	}
}
