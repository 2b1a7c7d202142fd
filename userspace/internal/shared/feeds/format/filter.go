package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// filter admits the wanted values, or all if none is wanted.
type filter struct {
	kind           string
	wanted, unseen []string
}

func newFilter(kind string, wanted []string) *filter {
	return &filter{kind, wanted, slices.Clone(wanted)}
}

func (f *filter) admits(value string) bool {
	same := func(wanted string) bool { return strings.EqualFold(wanted, value) }
	f.unseen = slices.DeleteFunc(f.unseen, same)
	return len(f.wanted) == 0 || slices.ContainsFunc(f.wanted, same)
}

// check refuses a value that chose nothing, which is most likely a mistake.
func (f *filter) check() error {
	if len(f.unseen) > 0 {
		return fmt.Errorf("no row has the %s %s; check its spelling", f.kind, quoteAll(f.unseen))
	}
	return nil
}

// filters are those of one run of Parse.
type filters struct{ countries, services, regions *filter }

func newFilters(o Options) filters {
	return filters{newFilter("country", o.Countries), newFilter("service", o.Services), newFilter("region", o.Regions)}
}

func (f filters) check() error {
	return cmp.Or(f.countries.check(), f.services.check(), f.regions.check())
}
