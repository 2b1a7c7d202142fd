package loader

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
)

func TestRefusalsNameOnlyTheSourcesOverEachLimit(t *testing.T) {
	r := newRig(t)
	must.Succeed(t, r.apply(Policy{Limits: []Limit{
		{Name: "four", Ports: []PortRange{{80, 80}}, Packets: hourly(1)},
		{Name: "six", Ports: []PortRange{{81, 81}}, NewConnections: hourly(1), Observe: true},
	}}))
	for _, frame := range [][]byte{
		synFrom(netip.MustParseAddr("198.18.7.1"), 80), synFrom(netip.MustParseAddr("198.18.7.1"), 80),
		synFrom(netip.MustParseAddr("2001:db8:7::1"), 81), synFrom(netip.MustParseAddr("2001:db8:7::2"), 81),
		synFrom(innocent4, 80),
	} {
		_, err := run(r.current.program.Program, frame)
		must.Succeed(t, err)
	}
	want := []Refusal{
		{netip.MustParsePrefix("198.18.7.1/32"), "four", "packet_rate", false},
		{netip.MustParsePrefix("2001:db8:7::/64"), "six", "connection_rate", true},
	}
	if got, err := r.Refusals(time.Hour); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
	if got, err := r.Refusals(0); err != nil || len(got) > 0 {
		t.Errorf("got %v, %v, want the past forgotten", got, err)
	}
}
