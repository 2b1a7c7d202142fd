package loader

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/capacity"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func newBanningSite(t *testing.T) (*site, flow) {
	s := newSite(t)
	must.Succeed(t, s.SetBans(hostBans(ipv4.client)))
	return s, newFlow(t, s.network, ipv4)
}

func TestFilteringOutlivesTheLoaderAndIsAdopted(t *testing.T) {
	s, w := newBanningSite(t)
	w.expectFiltered(t)
	must.Succeed(t, s.Close())
	runtime.GC()
	w.expectFiltered(t)
	if !Pinned(s.dir) {
		t.Error("Pinned is false")
	}
	s.open(t)
	s.awaitBanDrops(t, 2)
	must.Succeed(t, s.ReplaceBans(nil))
	w.expectArrival(t, w.client, 8)
}

func TestNoPacketSlipsThroughRestartsAndSwitches(t *testing.T) {
	s, w := newBanningSite(t)
	const maxPackets = 100_000
	done := make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		for range maxPackets {
			select {
			case <-done:
				return
			case <-time.After(50 * time.Microsecond):
				_, _ = w.client.WriteTo([]byte("banned"), w.server.LocalAddr())
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); sender.Wait() })
	defer stop()
	for round := range 6 {
		before := s.stats(t).Drops["ban"]
		must.Succeed(t, s.Close())
		s.open(t)
		must.Succeed(t, s.ReplaceBans(hostBans(ipv4.client)))
		must.Succeed(t, s.apply(Policy{MaxBans: 100 + round/2}))
		s.mustAttach(t, testhost.NIC, Auto)
		must.Eventually(t, "the counter goes on", func() bool { return s.stats(t).Drops["ban"] > before })
	}
	stop()
	w.expectArrival(t, w.bystander, 6)
}

func TestApplySwitchesTheAttachedProgram(t *testing.T) {
	s, w := newBanningSite(t)
	must.Succeed(t, s.apply(trusting(t, ipv4.client)))
	must.Succeed(t, s.Close())
	s.open(t)
	w.expectArrival(t, w.client, 8)
}

func TestAFailedSwitchLeavesTheOldStateWorking(t *testing.T) {
	s, w := newBanningSite(t)
	policy := trusting(t, ipv4.client)
	policy.MaxBans = -1
	expectError(t, s.apply(policy), "out of range")
	w.expectFiltered(t)

	// A link that cannot be updated fails the switch after the other has made it.
	s.mustAttach(t, "lo", Generic)
	broken := s.nics["lo"].link
	must.Succeed(t, broken.Close())
	policy.MaxBans = 7
	expectError(t, s.apply(policy), `on "lo"`)
	w.expectFiltered(t)

	must.Succeed(t, s.Close())
	s.open(t)
	w.expectFiltered(t)
	s.awaitBanDrops(t, 3)
	if got := s.mapStats(t, "bans").Capacity; got != capacity.DefaultBans {
		t.Errorf("the pinned table holds %d bans, want %d", got, capacity.DefaultBans)
	}
}

func TestASwitchCutShortIsUndoneAtTheNextStart(t *testing.T) {
	s, w := newBanningSite(t)
	next, err := buildGeneration(trusting(t, ipv4.client), s.current, nil)
	must.Succeed(t, err)
	must.Succeed(t, next.pin(s.pins.path(nextDir)))
	must.Succeed(t, s.runEverywhere(next))
	next.close()
	must.Succeed(t, os.Mkdir(s.pins.nicDir("half"), 0o700))
	must.Succeed(t, s.Close())
	w.expectArrival(t, w.client, 8)

	s.open(t)
	w.expectFiltered(t)
	must.Succeed(t, s.apply(Policy{}))
	if got := s.Attachments(); len(got) != 1 {
		t.Errorf("adopted %+v", got)
	}
}

func TestMapsOfAnotherLayoutAreRebuiltWithoutAGap(t *testing.T) {
	s, w := newBanningSite(t)
	must.Succeed(t, s.Close())
	layout := filepath.Join(s.dir, currentDir, "layout")
	must.Succeed(t, os.Remove(layout))
	must.Succeed(t, os.Symlink("0", layout))

	s.open(t)
	if err := s.SetBans(nil); !errors.Is(err, ErrOutdated) {
		t.Errorf("got %v, want ErrOutdated", err)
	}
	must.Succeed(t, s.ReplaceBans(hostBans(ipv4.client)))
	w.expectFiltered(t)
	must.Succeed(t, s.apply(Policy{}))
	w.expectFiltered(t)
	must.Succeed(t, s.Close())
	s.open(t)
	s.awaitBanDrops(t, 1)
}

func TestOneWriterAtATime(t *testing.T) {
	s := newSite(t)
	if _, err := Open(s.dir); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
	must.Succeed(t, s.Close())
	if err := s.SetBans(nil); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v from a closed datapath", err)
	}
	s.open(t)
}

func TestDetachAllRemovesEveryLinkAndPin(t *testing.T) {
	s, w := newBanningSite(t)
	must.Succeed(t, s.DetachAll())
	w.expectArrival(t, w.client, 8)

	s.mustAttach(t, testhost.NIC, Auto)
	must.Succeed(t, s.Close())
	s.open(t)
	w.expectFiltered(t)
	s.awaitBanDrops(t, 1)

	must.Succeed(t, s.DetachAll())
	must.Succeed(t, s.Close())
	expectHook(t, s.host, testhost.NIC, nl.XDP_ATTACHED_NONE)
	if _, err := os.Stat(s.dir); !errors.Is(err, os.ErrNotExist) || Pinned(s.dir) {
		t.Errorf("the pin directory is still there: %v", err)
	}
}

func TestWithoutPinsFilteringEndsWithClose(t *testing.T) {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	r.mustAttach(t, testhost.NIC, Auto)
	expectHook(t, r.host, testhost.NIC, nl.XDP_ATTACHED_DRV)
	must.Succeed(t, r.Close())
	expectHook(t, r.host, testhost.NIC, nl.XDP_ATTACHED_NONE)
}

func TestAPinDirOutsideABPFFileSystemIsNamedWithTheFix(t *testing.T) {
	testhost.RequireRoot(t)
	dir := filepath.Join(t.TempDir(), "pins")
	_, err := Open(dir)
	expectError(t, err, "mount -t bpf")
	if _, err := os.Stat(dir); err == nil {
		t.Error("the directory was created")
	}
}

// holding runs work on a thread that has only these capabilities.
func holding(t *testing.T, work func() error, capabilities ...int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var all [2]unix.CapUserData
	must.Succeed(t, unix.Capget(&header, &all[0]))
	few := all
	few[0].Effective, few[1].Effective = 0, 0
	for _, capability := range capabilities {
		few[capability/32].Effective |= 1 << (capability % 32)
	}
	must.Succeed(t, unix.Capset(&header, &few[0]))
	defer func() { must.Succeed(t, unix.Capset(&header, &all[0])) }()
	return work()
}

func TestThreeCapabilitiesSufficeAndMissingOnesAreNamed(t *testing.T) {
	host, dir := testhost.NewNetwork(t).Server, testhost.PinDir(t)
	start := func(capabilities ...int) error {
		return host.Do(func() error {
			return holding(t, func() error {
				d, err := Open(dir)
				if err != nil {
					return err
				}
				_, err = d.Attach(testhost.NIC, Native)
				return errors.Join(err, d.ReplyProblem(), d.Apply(Policy{}), d.ReplyProblem(), d.Close())
			}, capabilities...)
		})
	}
	expectError(t, start(unix.CAP_NET_ADMIN), "needs CAP_BPF, CAP_PERFMON: run as root")
	for range 2 {
		must.Succeed(t, start(unix.CAP_NET_ADMIN, unix.CAP_BPF, unix.CAP_PERFMON))
	}
}

func TestAnEmptyConfigurationTakesLittleKernelMemory(t *testing.T) {
	r := newRig(t)
	// Before Linux 6.4 a map reports the size that it could reach, so the ban
	// maps are reckoned by what they allocate at once: the hash table's buckets.
	const bucketSize = 16
	total := uint64(2 * capacity.DefaultBans * bucketSize)
	for _, m := range r.stats(t).Maps {
		if flags := r.current.maps[m.Name].Flags(); flags&unix.BPF_F_NO_PREALLOC == 0 {
			total += m.Bytes
		}
	}
	if total >= 16<<20 {
		t.Errorf("the maps take %d bytes", total)
	}
}
