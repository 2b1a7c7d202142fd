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

func (p page) declare(kind, name, help string, names []string) func(s sample, labels ...string) {
	if p[name] == nil {
		p[name] = &samples{kind: kind, help: help}
	}
	family, sorted := p[name], slices.Sorted(slices.Values(names))
	var text []byte
	return func(s sample, labels ...string) {
		text = text[:0]
		for _, name := range sorted {
			// A label must be UTF-8, and names from file systems and certificates need not be.
			value := labelEscapes.Replace(strings.ToValidUTF8(labels[slices.Index(names, name)], "\uFFFD"))
			text = append(append(append(append(text, name...), `="`...), value...), `",`...)
		}
		s.labels = strings.TrimSuffix(string(text), ",")
		family.list = append(family.list, s)
	}
}

var (
	helpEscapes  = strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	labelEscapes = strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`)
)

// each adds a sample for each value of a family's one label.
func (f family) each(values map[string]uint64) {
	for label, value := range values {
		f(float64(value), label)
	}
}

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
