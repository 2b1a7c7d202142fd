package supervisor

import (
	"net/netip"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestNeitherKernelNorEngineCrowdsTheOtherOutOfTheOverview(t *testing.T) {
	many := func(limit string) []report.OverLimit {
		over := []report.OverLimit{}
		for address := netip.MustParseAddr("198.18.0.1"); len(over) < 10*report.MaxOverLimit; address = address.Next() {
			over = append(over, report.OverLimit{Source: netip.PrefixFrom(address, 32), Limit: limit})
		}
		return over
	}
	counts := map[string]int{}
	for _, over := range mergeOverLimit(many("kernel"), append([]report.OverLimit{{Limit: "no source"}}, many("engine")...)) {
		counts[over.Limit]++
	}
	if half := report.MaxOverLimit / 2; len(counts) != 2 || counts["kernel"] != half || counts["engine"] != half {
		t.Errorf("got %v, want %d of each", counts, half)
	}
}
