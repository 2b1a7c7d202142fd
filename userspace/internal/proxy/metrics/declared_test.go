package metrics

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// reports are all that a scrape finds declarations in.
type reports struct {
	Stats     report.Stats
	Upstreams []report.Upstream
}

// filledPage returns the declared metrics of reports in which each number, by its path, has a value of its own.
func filledPage() (p page, numbers map[string]int64) {
	var all reports
	p, numbers = page{}, map[string]int64{}
	fill(reflect.ValueOf(&all).Elem(), "", numbers)
	p.declared(all)
	return p, numbers
}

func TestEveryNumberIsAMetric(t *testing.T) {
	p, numbers := filledPage()
	for _, path := range []string{
		".Stats.Packets.Received",                                                              // the sum of the verdicts
		".Upstreams.Servers.Weight", ".Upstreams.Queue.MaxRequests", ".Upstreams.Queue.Length", // settings
	} {
		delete(numbers, path)
	}
	var text strings.Builder
	must.Succeed(t, p.writeTo(&text))
	for path, number := range numbers {
		if !strings.Contains(text.String(), fmt.Sprintf(" %d\n", number)) {
			t.Errorf("%s is no metric: give it a counter or gauge tag, and a name or a label that no other has", path)
		}
	}
}

func TestEveryDeclaredMetricHasHelpAndARowInTheManual(t *testing.T) {
	manual := string(must.Get(os.ReadFile("../../../../docs/reference/metrics.md")))
	p, _ := filledPage()
	for name, family := range p {
		if family.help == "" {
			t.Errorf("the first field that names %s needs a help tag", name)
		}
		if row := fmt.Sprintf("| `cutwater_%s` | %s |", name, family.kind); !strings.Contains(manual, row) {
			t.Errorf("docs/reference/metrics.md needs a row that starts with %s", row)
		}
	}
}

func TestEveryFieldHasAJSONNameAndAKindThatFitsItsMetric(t *testing.T) {
	jsonName := regexp.MustCompile(`^[a-z_]+(,|$)`)
	var check func(reflect.Type)
	check = func(within reflect.Type) {
		for within.Kind() == reflect.Pointer || within.Kind() == reflect.Slice {
			within = within.Elem()
		}
		if within.Kind() != reflect.Struct || within.PkgPath() != reflect.TypeFor[report.Stats]().PkgPath() {
			return
		}
		for i, d := range declarationsOf(within) {
			field := within.Field(i)
			if !field.Anonymous && !jsonName.MatchString(field.Tag.Get("json")) {
				t.Errorf("%s.%s needs a json tag, in lower case with underscores", within, field.Name)
			}
			if strings.HasSuffix(d.name, "_total") != (d.kind == "counter") {
				t.Errorf("%s.%s: the name of a counter ends in _total, and that of a gauge does not", within, field.Name)
			}
			check(field.Type)
		}
	}
	for field := range reflect.TypeFor[reports]().Fields() {
		check(field.Type)
	}
}
