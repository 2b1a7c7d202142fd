package metrics

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A page takes the samples of one scrape.
type page chan<- prometheus.Metric

// A family adds one sample, with a value for each of its labels.
type family func(value float64, labels ...string)

func (p page) counter(name, help string, labels ...string) family {
	return p.family(prometheus.CounterValue, name, help, labels)
}

func (p page) gauge(name, help string, labels ...string) family {
	return p.family(prometheus.GaugeValue, name, help, labels)
}

func (p page) family(kind prometheus.ValueType, name, help string, labels []string) family {
	description := describe(name, help, labels...)
	return func(value float64, labels ...string) {
		p <- prometheus.MustNewConstMetric(description, kind, value, asText(labels...)...)
	}
}

// each adds a sample for each value of a family's one label.
func (f family) each(values map[string]uint64) {
	for label, value := range values {
		f(float64(value), label)
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("cutwater_"+name, help, labels, nil)
}

// asText mends names that come from file systems and certificates: a label must be UTF-8.
func asText(labels ...string) []string {
	for i, label := range labels {
		labels[i] = strings.ToValidUTF8(label, "\uFFFD")
	}
	return labels
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func timestamp(t time.Time) float64 { return float64(t.Unix()) }
