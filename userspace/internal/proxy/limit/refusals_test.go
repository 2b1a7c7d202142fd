package limit

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func TestARefusalIsRememberedForAWhileByItsSource(t *testing.T) {
	var refusals Refusals
	refusals.Note(netip.MustParseAddr("2001:db8::7"), "app", report.ReasonRequests, false, 0)
	want := []report.OverLimit{{Source: netip.MustParsePrefix("2001:db8::/64"), Limit: "app", Reason: report.ReasonRequests}}
	if got := refusals.Recent(time.Second); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := refusals.Recent(report.OverLimitWindow); len(got) > 0 {
		t.Errorf("got %v after the window", got)
	}
}

func TestNotingRefusalsAllocatesNothing(t *testing.T) {
	var refusals Refusals
	client, now := netip.MustParseAddr("198.18.0.0"), time.Duration(0)
	if allocations := testing.AllocsPerRun(1000, func() {
		client, now = client.Next(), now+time.Second
		refusals.Note(client, "app", report.ReasonRequests, false, now)
	}); allocations > 0 {
		t.Errorf("%v allocations for each refusal", allocations)
	}
}
