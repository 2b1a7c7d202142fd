package loader

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/internal/testhost"
)

func device(t *testing.T, host *netlab.Host, name string) netlink.Link {
	t.Helper()
	link, err := host.Netlink.LinkByName(name)
	must.Succeed(t, err)
	return link
}

// expectHook asks the kernel, not the loader, what runs on an interface.
func expectHook(t *testing.T, host *netlab.Host, name string, want uint32) {
	t.Helper()
	if got := device(t, host, name).Attrs().Xdp.AttachMode; got != want {
		t.Errorf("%s has XDP mode %d, want %d", name, got, want)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestEachModeFilters(t *testing.T) {
	s := newSite(t)
	must.Succeed(t, s.SetBans(hostBans(ipv4.client)))
	w := newFlow(t, s.network, ipv4)
	for i, step := range []struct {
		asked, got Mode
		hook       uint32
	}{{Native, Native, nl.XDP_ATTACHED_DRV}, {Generic, Generic, nl.XDP_ATTACHED_SKB}, {Auto, Native, nl.XDP_ATTACHED_DRV}} {
		if got := s.mustAttach(t, testhost.NIC, step.asked); got != (Attachment{Name: testhost.NIC, Mode: step.got}) {
			t.Errorf("%s gave %+v", step.asked, got)
		}
		expectHook(t, s.host, testhost.NIC, step.hook)
		w.expectFiltered(t)
		s.awaitBanDrops(t, uint64(i+1))
	}
	must.Succeed(t, s.Detach(testhost.NIC))
	expectHook(t, s.host, testhost.NIC, nl.XDP_ATTACHED_NONE)
	w.expectArrival(t, w.client, 8)
}

func TestAutoFallsBackWithTheKernelsReasonAndNativeFails(t *testing.T) {
	const reason, name = "does not support XDP in native mode", "br0.7"
	s := newSite(t)
	must.Succeed(t, s.host.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name}}))
	_, err := s.attachTo(name, Native)
	expectError(t, err, reason)
	expectHook(t, s.host, name, nl.XDP_ATTACHED_NONE)

	attachment := s.mustAttach(t, name, Auto)
	if attachment.Mode != Generic || !strings.Contains(attachment.Fallback, reason) {
		t.Errorf("got %+v", attachment)
	}
	_, err = s.attachTo(name, Native)
	expectError(t, err, reason)
	expectHook(t, s.host, name, nl.XDP_ATTACHED_SKB)

	must.Succeed(t, s.Close())
	s.open(t)
	if got := s.Attachments(); !slices.Contains(got, attachment) {
		t.Errorf("adopted %+v, want %+v among them", got, attachment)
	}
}

func TestBadNamesAndModesAreRefused(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"eth9", "", "../current", strings.Repeat("x", 200)} {
		if _, err := r.attachTo(name, Auto); !errors.Is(err, ErrNoInterface) {
			t.Errorf("%q: got %v, want ErrNoInterface", name, err)
		}
	}
	_, err := r.attachTo("lo", "offload")
	expectError(t, err, "use auto, native or generic")
}

func TestAnotherProgramIsNeverDisplaced(t *testing.T) {
	for _, flags := range []int{unix.XDP_FLAGS_DRV_MODE, unix.XDP_FLAGS_SKB_MODE} {
		host := testhost.NewNetwork(t).Server
		other, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, xdpPass), asm.Return()}})
		keep(t, other, err)
		nic := device(t, host, testhost.NIC)
		must.Succeed(t, host.Do(func() error { return netlink.LinkSetXdpFdWithFlags(nic, other.FD(), flags) }))
		before := *device(t, host, testhost.NIC).Attrs().Xdp

		r := openRig(t, host, "")
		for _, mode := range []Mode{Auto, Native, Generic} {
			_, err := r.attachTo(testhost.NIC, mode)
			expectError(t, err, "another XDP program")
		}
		if after := *device(t, host, testhost.NIC).Attrs().Xdp; after != before {
			t.Errorf("the hook changed from %+v to %+v", before, after)
		}
	}
}

func TestAnInterfaceThatReturnsIsAttachedAgain(t *testing.T) {
	s := newSite(t)
	must.Succeed(t, s.SetBans(hostBans(ipv4.client)))
	s.network.Unplug(t)
	must.Succeed(t, s.Close())
	s.open(t)
	must.Succeed(t, s.apply(Policy{}))

	reports := make(chan change, 16)
	ctx, stop := context.WithCancel(t.Context())
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() {
		report := func(attachment Attachment, err error) { reports <- change{attachment, err} }
		if err := s.host.Do(func() error { return s.Watch(ctx, report) }); err != nil {
			t.Error(err)
		}
	})
	expectReport := func(gone bool) {
		t.Helper()
		select {
		case got := <-reports:
			if want := (Attachment{Name: testhost.NIC, Mode: Native, Gone: gone}); got.attachment != want || got.err != nil {
				t.Fatalf("reported %+v, %v; want %+v", got.attachment, got.err, want)
			}
		case <-time.After(must.Patience):
			t.Fatal("nothing was reported")
		}
	}
	for round := range uint64(2) {
		expectReport(true)
		s.network.Connect(t, 1500)
		expectReport(false)
		newFlow(t, s.network, ipv4).expectFiltered(t)
		s.awaitBanDrops(t, round+1)
		s.network.Unplug(t)
	}
}

func TestARenamedInterfaceKeepsItsLink(t *testing.T) {
	s := newSite(t)
	nic := device(t, s.host, testhost.NIC)
	must.Succeed(t, s.host.Netlink.LinkSetDown(nic))
	must.Succeed(t, s.host.Netlink.LinkSetName(nic, "wan0"))
	want := []Attachment{s.mustAttach(t, "wan0", Auto)}
	must.Succeed(t, s.Close())
	s.open(t)
	if got := s.Attachments(); !slices.Equal(got, want) || got[0].Name != "wan0" {
		t.Errorf("got %+v, want only wan0", got)
	}
}
