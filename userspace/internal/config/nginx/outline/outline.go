// Package outline writes YAML as a person would: keys in order, short values on one line, comments, and
// anchors for blocks that repeat.
package outline

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// A List is a sequence. Like a Map, it holds strings, ints, bools, []string, Lists, *Maps and Mappers.
type List []any

// A Map is a mapping that keeps its keys in order.
type Map struct {
	Entries []Entry
	Comment string
	Owner   any // what Document.Owners returns for its lines
}

// An Entry is a key with its value.
type Entry struct {
	Key   string
	Value any
}

// A Mapper is written as the Map that it returns.
type Mapper interface{ Map() *Map }

// Of returns a Map of one entry.
func Of(key string, value any) *Map { return new(Map).Set(key, value) }

// Set gives the key a value, and returns m.
func (m *Map) Set(key string, value any) *Map {
	for i := range m.Entries {
		if m.Entries[i].Key == key {
			m.Entries[i].Value = value
			return m
		}
	}
	m.Entries = append(m.Entries, Entry{key, value})
	return m
}

// Get returns nil if the key is not set.
func (m *Map) Get(key string) any {
	for _, entry := range m.Entries {
		if entry.Key == key {
			return entry.Value
		}
	}
	return nil
}

// Below returns the Map under the key, and adds it if there is none.
func (m *Map) Below(key string) *Map {
	below, found := m.Get(key).(*Map)
	if !found {
		below = new(Map)
		m.Set(key, below)
	}
	return below
}

// Delete removes the key.
func (m *Map) Delete(key string) {
	m.Entries = slices.DeleteFunc(m.Entries, func(entry Entry) bool { return entry.Key == key })
}

// OneOrAll returns a list of one item as that item.
func OneOrAll[S ~[]T, T any](list S) any {
	if len(list) == 1 {
		return list[0]
	}
	return list
}

// resolve leaves only scalars, Lists and *Maps.
func resolve(value any) any {
	switch value := value.(type) {
	case Mapper:
		return value.Map()
	case []string:
		list := make(List, len(value))
		for i, text := range value {
			list[i] = text
		}
		return list
	}
	return value
}

// Flow returns the value on one line, without its comments. Equal values give equal lines.
func Flow(value any) string {
	var line strings.Builder
	writeFlow(&line, value)
	return line.String()
}

func writeFlow(line *strings.Builder, value any) {
	switch value := resolve(value).(type) {
	case string:
		line.WriteString(quote(value))
	case List:
		line.WriteByte('[')
		for i, item := range value {
			if i > 0 {
				line.WriteString(", ")
			}
			writeFlow(line, item)
		}
		line.WriteByte(']')
	case *Map:
		line.WriteByte('{')
		for i, entry := range value.Entries {
			if i > 0 {
				line.WriteString(", ")
			}
			line.WriteString(quote(entry.Key) + ": ")
			writeFlow(line, entry.Value)
		}
		line.WriteByte('}')
	default:
		fmt.Fprint(line, value)
	}
}

var (
	quantity = regexp.MustCompile(`^\d+([smh]|ms|[KMG]iB|/[sm])$`)
	keywords = []string{"true", "false", "yes", "no", "on", "off", "y", "n", "null"}
)

func quote(text string) string {
	switch {
	case isWord(text) || len(text) > 0 && text[0] <= '9' && quantity.MatchString(text):
		return text
	case strings.ContainsAny(text, `\"`) && !strings.ContainsFunc(text, isUnprintable) && !strings.Contains(text, "'"):
		return "'" + text + "'"
	}
	return strconv.Quote(text)
}

// isWord reports whether every YAML reader takes the text as text, in a block and on one line.
func isWord(text string) bool {
	for i, c := range []byte(text) {
		starts := c == '/' || 'a' <= c|0x20 && c|0x20 <= 'z'
		follows := '0' <= c && c <= '9' || c == '.' || c == '-' || c == '_'
		if !starts && (i == 0 || !follows) {
			return false
		}
	}
	return text != "" && (len(text) > 5 || !slices.Contains(keywords, strings.ToLower(text)))
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) }
