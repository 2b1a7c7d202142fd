package loader

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

// The race itself cannot be tested, since losing it halts the kernel.
func TestTheFilterLeavesAVethBeforeItsLinkDoes(t *testing.T) {
	s := newSite(t)
	s.mustAttach(t, testhost.NIC, Native)
	held := must.Get(link.NewFromID(must.Get(s.nics[testhost.NIC].link.Info()).ID))
	defer held.Close()
	must.Succeed(t, s.Detach(testhost.NIC))
	wantPassing(t, held)
}

func wantPassing(t *testing.T, held link.Link) {
	t.Helper()
	last := must.Get(ebpf.NewProgramFromID(must.Get(held.Info()).Program))
	defer last.Close()
	if name := must.Get(last.Info()).Name; name != "cutwater_pass" {
		t.Errorf("the link was detached while it ran %s", name)
	}
}

func TestTheFilterLeavesAVethBeforeALabsPinsDo(t *testing.T) {
	network := testhost.NewNetwork(t)
	var held link.Link
	t.Run("lab", func(t *testing.T) {
		r := openRig(t, network.Server, testhost.PinDir(t))
		r.mustAttach(t, testhost.NIC, Native)
		held = must.Get(link.NewFromID(must.Get(r.nics[testhost.NIC].link.Info()).ID))
	})
	if held != nil { // or it has skipped
		defer held.Close()
		wantPassing(t, held)
	}
}
