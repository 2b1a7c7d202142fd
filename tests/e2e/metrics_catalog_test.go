package e2e_test

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestMetricsOfAWholeAppliance(t *testing.T) {
	t.Parallel()
	page := everyMetric(t)
	t.Run("pass promtool", func(t *testing.T) { promtool(t, page.text, "check", "metrics") })
	t.Run("keep names as text", func(t *testing.T) {
		page.want(t, map[string]float64{
			`route_responses_total{class="2xx",listener="web",route="\"} 1 \\n {{x}}"}`: 1,
			"route_latency_seconds_count{listener=\"secure\",route=\"/caf\uFFFD\"}":     0,
			`feed_prefixes{feed="two"}`: 2,
		})
	})
	t.Run("cover both processes", func(t *testing.T) {
		for _, process := range []string{"engine", "supervisor"} {
			for _, name := range []string{"cpu_seconds_total", "resident_memory_bytes", "open_fds", "max_fds", "goroutines", "start_time_seconds"} {
				if series := "process_" + name + `{process="` + process + `"}`; page.samples[series] <= 0 {
					t.Errorf("%s is missing or zero", series)
				}
			}
		}
	})
	t.Run("give each map the kernel's name for its type", func(t *testing.T) {
		types := slices.Sorted(slices.Values(matches(`(?m)^cutwater_map_entries{.*type="(.*)"}`, page.text)))
		want := []string{"array", "hash", "lpm_trie", "lru_hash", "percpu_array", "percpu_hash", "ringbuf"}
		if types = slices.Compact(types); !slices.Equal(types, want) {
			t.Errorf("got %q, want %q", types, want)
		}
	})
	t.Run("are those of the manual", func(t *testing.T) { wantManual(t, page) })
	t.Run("feed the dashboard", func(t *testing.T) { wantDashboard(t, page) })
}

func promtool(t *testing.T, input string, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), rig.Program(t, "promtool"), arguments...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", arguments, err, output)
	}
}

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// labelsOf returns the sorted label names of a sample's name, and whether the page has it.
func (s scrape) labelsOf(name string) (labels []string, found bool) {
	lines := matches(`(?m)^`+name+`([{ ].*)$`, s.text)
	if lines == nil {
		return nil, false
	}
	return matches(`(\w+)="(?:[^"\\]|\\.)*"`, lines[0]), true
}

func wantManual(t *testing.T, page scrape) {
	manual, err := os.ReadFile("../../docs/reference/metrics.md")
	must.Succeed(t, err)
	listed := map[string]string{}
	for _, row := range matches("(?m)^\\| (`cutwater_.*)", string(manual)) {
		cells := strings.Split(row, "|")
		labels := slices.Sorted(slices.Values(matches("`(\\w+)`", cells[2])))
		listed[strings.Trim(cells[0], "` ")] = strings.Join(append(strings.Fields(cells[1]), labels...), " ")
	}
	for _, declaration := range matches(`(?m)^# TYPE (.*)`, page.text) {
		name, kind, _ := strings.Cut(declaration, " ")
		labels, _ := page.labelsOf(name + "(?:_count)?")
		if served := strings.Join(append([]string{kind}, labels...), " "); listed[name] != served {
			t.Errorf("%s is served as %q, and listed as %q", name, served, listed[name])
		}
		delete(listed, name)
	}
	if len(listed) > 0 {
		t.Errorf("listed and not served: %v", slices.Sorted(maps.Keys(listed)))
	}
}

func wantDashboard(t *testing.T, page scrape) {
	text, err := os.ReadFile("../../examples/grafana-dashboard.json")
	must.Succeed(t, err)
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	must.Succeed(t, json.Unmarshal(text, &dashboard))
	for _, name := range matches(`(cutwater_\w+)`, string(text)) {
		if _, found := page.labelsOf(name); !found {
			t.Errorf("the dashboard uses %s, which is not served", name)
		}
	}
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			known := []string{"instance"} // Prometheus adds it
			for _, name := range matches(`(cutwater_\w+)`, query.Expr) {
				labels, _ := page.labelsOf(name)
				known = append(known, labels...)
			}
			grouped := matches(`(\w+)`, strings.Join(matches(`by \((.*?)\)`, query.Expr), " "))
			for _, label := range slices.Concat(grouped, matches(`(\w+)[=!]~?"`, query.Expr), matches(`{{(\w+)}}`, query.LegendFormat)) {
				if !slices.Contains(known, label) {
					t.Errorf("no metric of %s has the label %s", query.Expr, label)
				}
			}
			rules = append(rules, map[string]string{
				"record": "query" + strings.Repeat("_", len(rules)), "expr": strings.ReplaceAll(query.Expr, "$__rate_interval", "1m"),
			})
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	file, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	must.Succeed(t, err)
	promtool(t, "", "check", "rules", rig.WriteFile(t, t.TempDir(), "rules.yaml", string(file)))
}
