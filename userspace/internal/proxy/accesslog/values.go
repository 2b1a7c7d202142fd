package accesslog

import (
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A Stage is a moment at which the router knows what some placeholders stand for.
type Stage uint8

// The stages.
const (
	Received Stage = iota // before anything edits the request
	Replied               // as the final head is sent
	Finished
	stages
)

// stageOf returns false for a part that an Entry's own fields answer.
func stageOf(part config.Part) (stage Stage, asked bool) {
	switch part.Placeholder {
	case config.Host, config.Header, config.Cookie:
		return Received, true
	case config.Scheme, config.RequestID, config.AuthField, config.CurrentPath, config.CurrentQuery, config.CurrentQuerySuffix:
		return Finished, true
	case config.Extra:
		return Replied, strings.HasPrefix(part.Text, config.ResponseHeaderFamily)
	default:
		return 0, false
	}
}

// Values are what a template wants to know of one HTTP request, beyond the fields of its Entry.
type Values struct {
	template *Template
	text     []byte
	spans    []span // of text, by field
}

type span struct{ start, end int }

// Reset empties the values for another request, and keeps their memory.
func (v *Values) Reset(t *Template) {
	v.template, v.text = t, v.text[:0]
	v.spans = slices.Grow(v.spans[:0], len(t.fields))[:len(t.fields)]
	clear(v.spans)
}

// Gather copies the values that are known at a stage.
func (v *Values) Gather(stage Stage, appendValue func([]byte, config.Part) []byte) {
	for _, i := range v.template.asked[stage] {
		start := len(v.text)
		v.text = appendValue(v.text, v.template.fields[i].part)
		v.spans[i] = span{start, len(v.text)}
	}
}

// of returns the value of a template's field. A reload may have replaced the template that the request
// began with, and then the two share what they both name.
func (v *Values) of(t *Template, i int) []byte {
	if v == nil {
		return nil
	}
	if v.template != t {
		part := t.fields[i].part
		i = slices.IndexFunc(v.template.fields, func(f field) bool { return f.part == part })
	}
	if i < 0 {
		return nil
	}
	return v.text[v.spans[i].start:v.spans[i].end]
}

func (v *Values) clone() *Values {
	if v == nil {
		return nil
	}
	return &Values{v.template, slices.Clone(v.text), slices.Clone(v.spans)}
}
