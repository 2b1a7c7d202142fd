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
	"github.com/cutwater/cutwater/internal/testhost"
)

func newBanningSite(t *testing.T) (*site, flow) {
	s := newSite(t)
	must(t, s.SetBans(hostBans(ipv4.client)))
	return s, newFlow(t, s.network, ipv4)
}

func TestFilteringOutlivesTheLoaderAndIsAdopted(t *testing.T) {
	s, w := newBanningSite(t)
	w.expectFiltered(t)
	must(t, s.Close())
	runtime.GC()
	w.expectFiltered(t)
	if !Pinned(s.dir) {
		t.Error("Pinned is false")
	}
	s.open(t)
	s.awaitBanDrops(t, 2)
	must(t, s.ReplaceBans(nil))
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
		must(t, s.Close())
		s.open(t)
		must(t, s.ReplaceBans(hostBans(ipv4.client)))
		must(t, s.apply(Policy{MaxBans: 100 + round/2}))
		s.mustAttach(t, testhost.NIC, Auto)
		eventually(t, "the counter goes on", func() bool { return s.stats(t).Drops["ban"] > before })
	}
	stop()
	w.expectArrival(t, w.bystander, 6)
}

func TestApplySwitchesTheAttachedProgram(t *testing.T) {
	s, w := newBanningSite(t)
	must(t, s.apply(trusting(t, ipv4.client)))
	must(t, s.Close())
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
	must(t, broken.Close())
	policy.MaxBans = 7
	expectError(t, s.apply(policy), `on "lo"`)
	w.expectFiltered(t)

	must(t, s.Close())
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
	must(t, err)
	must(t, next.pin(s.pins.path(nextDir)))
	must(t, s.runEverywhere(next))
	next.close()
	must(t, os.Mkdir(s.pins.nicDir("half"), 0o700))
	must(t, s.Close())
	w.expectArrival(t, w.client, 8)

	s.open(t)
	w.expectFiltered(t)
	must(t, s.apply(Policy{}))
	if got := s.Attachments(); len(got) != 1 {
		t.Errorf("adopted %+v", got)
	}
}

func TestMapsOfAnotherLayoutAreRebuiltWithoutAGap(t *testing.T) {
	s, w := newBanningSite(t)
	must(t, s.Close())
	layout := filepath.Join(s.dir, currentDir, "layout")
	must(t, os.Remove(layout))
	must(t, os.Symlink("0", layout))

	s.open(t)
	if err := s.SetBans(nil); !errors.Is(err, ErrOutdated) {
		t.Errorf("got %v, want ErrOutdated", err)
	}
	must(t, s.ReplaceBans(hostBans(ipv4.client)))
	w.expectFiltered(t)
	must(t, s.apply(Policy{}))
	w.expectFiltered(t)
	must(t, s.Close())
	s.open(t)
	s.awaitBanDrops(t, 1)
}

func TestOneWriterAtATime(t *testing.T) {
	s := newSite(t)
	if _, err := Open(s.dir); !errors.Is(err, ErrLocked) {
		t.Errorf("got %v, want ErrLocked", err)
	}
	must(t, s.Close())
	if err := s.SetBans(nil); !errors.Is(err, os.ErrClosed) {
		t.Errorf("got %v from a closed datapath", err)
	}
	s.open(t)
}

func TestDetachAllRemovesEveryLinkAndPin(t *testing.T) {
	s, w := newBanningSite(t)
	must(t, s.DetachAll())
	w.expectArrival(t, w.client, 8)

	s.mustAttach(t, testhost.NIC, Auto)
	must(t, s.Close())
	s.open(t)
	w.expectFiltered(t)
	s.awaitBanDrops(t, 1)

	must(t, s.DetachAll())
	must(t, s.Close())
	expectHook(t, s.host, testhost.NIC, nl.XDP_ATTACHED_NONE)
	if _, err := os.Stat(s.dir); !errors.Is(err, os.ErrNotExist) || Pinned(s.dir) {
		t.Errorf("the pin directory is still there: %v", err)
	}
}

func TestWithoutPinsFilteringEndsWithClose(t *testing.T) {
	r := openRig(t, testhost.NewNetwork(t).Server, "")
	r.mustAttach(t, testhost.NIC, Auto)
	expectHook(t, r.host, testhost.NIC, nl.XDP_ATTACHED_DRV)
	must(t, r.Close())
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
	must(t, unix.Capget(&header, &all[0]))
	few := all
	few[0].Effective, few[1].Effective = 0, 0
	for _, capability := range capabilities {
		few[capability/32].Effective |= 1 << (capability % 32)
	}
	must(t, unix.Capset(&header, &few[0]))
	defer func() { must(t, unix.Capset(&header, &all[0])) }()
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
		must(t, start(unix.CAP_NET_ADMIN, unix.CAP_BPF, unix.CAP_PERFMON))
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
