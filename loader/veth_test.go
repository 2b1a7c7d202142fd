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
	last := must.Get(ebpf.NewProgramFromID(must.Get(held.Info()).Program))
	defer last.Close()
	if name := must.Get(last.Info()).Name; name != "cutwater_pass" {
		t.Errorf("the link was detached while it ran %s", name)
	}
}
