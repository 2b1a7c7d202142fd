package metrics

import (
	"bufio"
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A page takes the samples of one scrape, by their family's name. It writes the text format itself, since
// the Prometheus client needs over 500 bytes for a sample, and a large configuration has a million.
type page map[string]*samples

type samples struct {
	kind, help string
	list       []sample
}

type sample struct {
	labels    string // as written, without the braces
	value     float64
	histogram *histogram // nil for another kind; value is then its sum
}

type histogram struct {
	bounds []time.Duration
	counts []uint64 // of each bucket alone; the last has no bound
}

// A family adds one sample, with a value for each of its labels.
type family func(value float64, labels ...string)

func (p page) counter(name, help string, labels ...string) family {
	return p.family("counter", name, help, labels)
}

func (p page) gauge(name, help string, labels ...string) family {
	return p.family("gauge", name, help, labels)
}

func (p page) family(kind, name, help string, labels []string) family {
	add := p.declare(kind, name, help, labels)
	return func(value float64, labels ...string) { add(sample{value: value}, labels...) }
}

func (p page) declare(kind, name, help string, names []string) func(s sample, values ...string) {
	family := p.samplesOf(kind, name, help)
	labels := make([]label, len(names))
	return func(s sample, values ...string) {
		for i, name := range names {
			labels[i] = label{name, values[i]}
		}
		s.labels = writeLabels(labels)
		family.add(s)
	}
}

// samplesOf takes the kind and the help from the first call for a name.
func (p page) samplesOf(kind, name, help string) *samples {
	if p[name] == nil {
		p[name] = &samples{kind: kind, help: help}
	}
	return p[name]
}

func (f *samples) add(s sample) { f.list = append(f.list, s) }

type label struct{ name, value string }

// A labelSet is written once, and all the samples that have it share the text.
type labelSet struct {
	labels []label
	text   string
}

func (s labelSet) with(more label) labelSet {
	labels := append(slices.Clip(s.labels), more)
	return labelSet{labels, writeLabels(labels)}
}

// writeLabels sorts them in place.
func writeLabels(labels []label) string {
	slices.SortFunc(labels, func(a, b label) int { return cmp.Compare(a.name, b.name) })
	text := make([]byte, 0, 256)
	for _, l := range labels {
		// A label must be UTF-8, and names from file systems and certificates need not be.
		value := labelEscapes.Replace(strings.ToValidUTF8(l.value, "\uFFFD"))
		text = append(append(append(append(text, l.name...), `="`...), value...), `",`...)
	}
	return strings.TrimSuffix(string(text), ",")
}

var (
	helpEscapes  = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	labelEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
)

// writeTo sorts, and leaves out a sample whose labels another has, since Prometheus would refuse it.
func (p page) writeTo(to io.Writer) error {
	w := bufio.NewWriterSize(to, 32<<10)
	for _, name := range slices.Sorted(maps.Keys(p)) {
		family, name := p[name], "cutwater_"+name
		if len(family.list) > 0 {
			_, _ = w.WriteString("# HELP " + name + " " + helpEscapes.Replace(family.help) + "\n# TYPE " + name + " " + family.kind + "\n")
		}
		slices.SortStableFunc(family.list, func(a, b sample) int { return cmp.Compare(a.labels, b.labels) })
		for _, s := range slices.CompactFunc(family.list, func(a, b sample) bool { return a.labels == b.labels }) {
			if _, err := w.Write(s.appendTo(w.AvailableBuffer(), name)); err != nil {
				return err
			}
		}
	}
	return w.Flush()
}

func (s sample) appendTo(text []byte, name string) []byte {
	if s.histogram == nil {
		return appendLine(text, name, s.labels, s.value)
	}
	var count uint64
	for i, inBucket := range s.histogram.counts {
		bound := "+Inf"
		if count += inBucket; i < len(s.histogram.bounds) {
			bound = strconv.FormatFloat(s.histogram.bounds[i].Seconds(), 'g', -1, 64)
		}
		text = appendLine(text, name+"_bucket", s.labels+`,le="`+bound+`"`, float64(count))
	}
	return appendLine(appendLine(text, name+"_sum", s.labels, s.value), name+"_count", s.labels, float64(count))
}

func appendLine(text []byte, name, labels string, value float64) []byte {
	if text = append(text, name...); labels != "" {
		text = append(append(append(text, '{'), labels...), '}')
	}
	return append(strconv.AppendFloat(append(text, ' '), value, 'g', -1, 64), '\n')
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func timestamp(t time.Time) float64 { return float64(t.Unix()) }
