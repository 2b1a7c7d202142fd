package e2e_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func TestKillsLoseNoBanAndOpenNoGap(t *testing.T) { proveKills(t, 6) }

// A killing is an appliance that is killed again and again, and what it has promised so far.
type killing struct {
	edge
	t         *testing.T
	appliance *rig.Appliance
	edition   int
	batches   []*banBatch
}

// A banBatch is one ban command. Its place among the batches is its reason.
type banBatch struct {
	size         int
	acknowledged bool
}

// proveKills kills each process in turn during each activity, at a moment drawn from the time that the activity takes.
func proveKills(t *testing.T, kills int) {
	t.Parallel()
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // Unset, it is 0.
	random := rand.New(rand.NewPCG(seed, 0))
	k := &killing{edge: newEdge(t, ipv4), t: t}
	k.appliance = k.server.Install()
	k.reconfigure()
	k.appliance.Start()
	k.appliance.Do("ban", ipv4.client.String())

	behind := k.server.ListenUDP(k.port(9))
	banned, listed := k.client.DialUDP(k.port(9)), k.bystander.DialUDP(k.port(9))
	stop := repeat(t, func() error {
		for range 4 {
			banned.Send("from the banned client")
			listed.Send("from the listed client")
		}
		return nil
	})

	activities := []func() (finish func()){k.beginBans, k.beginReload, k.beginStart}
	var takes []time.Duration
	for _, begin := range activities {
		finish, began := begin(), time.Now()
		finish()
		takes = append(takes, time.Since(began))
	}
	for round := range kills {
		finish := activities[round%3]()
		time.Sleep(time.Duration(random.Float64() * float64(takes[round%3])))
		if round%2 == 0 {
			k.appliance.Daemon.Stop(syscall.SIGKILL)
		} else {
			k.killEngine()
		}
		finish()
		if !k.awaitReady() {
			k.appliance.Start()
		}
		k.wantBans(k.appliance)
	}
	stop()

	if drops := k.appliance.Stats().Drops; drops["ban"] == 0 || drops["list"] == 0 {
		t.Errorf("the drops are %v, want some of each client's", drops)
	}
	// Anything that got behind XDP waits in the socket, ahead of this.
	k.appliance.Do("unban", ipv4.client.String())
	banned.Send("the first")
	behind.Expect("the first")

	// A new namespace with no pins and the old disk is what a reboot leaves.
	k.appliance.Daemon.Stop(syscall.SIGKILL)
	rebooted := newEdge(t, ipv4).server.Install()
	rebooted.ConfigFile, rebooted.StateDir = k.appliance.ConfigFile, k.appliance.StateDir
	rebooted.Start()
	t.Logf("seed %d: %d of %d ban commands were acknowledged; bans, reload and start take %v", seed, k.wantBans(rebooted), len(k.batches), takes)
}

// reconfigure changes the workers, the list and the rules, so that the kernel gets a new policy.
func (k *killing) reconfigure() {
	k.edition++
	k.appliance.Configure(filtering+`
engine: {workers: %d}
firewall:
  block: [%s, 240.0.%d.0/24]
  rules: [{protocol: udp, ports: %d, action: drop}]
`, 1+k.edition%3, ipv4.bystander, k.edition%256, 1000+k.edition)
}

func (k *killing) beginBans() (finish func()) {
	var commands sync.WaitGroup
	for _, size := range []int{1, 1, 50} {
		batch, number := &banBatch{size: size}, len(k.batches)
		k.batches = append(k.batches, batch)
		var addresses strings.Builder
		for i := range size {
			fmt.Fprintf(&addresses, "241.%d.%d.%d\n", number/256, number%256, i)
		}
		file := rig.WriteFile(k.t, rig.TempDir(k.t), "bans", addresses.String())
		commands.Go(func() {
			batch.acknowledged = k.appliance.Try("ban", "--file", file, "--reason", fmt.Sprint(number)).Status == 0
		})
	}
	return commands.Wait
}

func (k *killing) beginReload() (finish func()) {
	k.reconfigure()
	var command sync.WaitGroup
	command.Go(func() { k.appliance.Try("reload") })
	return command.Wait
}

func (k *killing) beginStart() (finish func()) {
	k.appliance.Daemon.Stop(syscall.SIGTERM)
	k.reconfigure()
	k.appliance.Launch("-c", k.appliance.ConfigFile)
	return func() { k.awaitReady() }
}

// killEngine waits for one, since a daemon that is starting may have none yet.
func (k *killing) killEngine() {
	must.Eventually(k.t, "an engine to kill", func() bool {
		for _, process := range k.appliance.Daemon.Tree() {
			if name, _ := process.Comm(); name == "cutwater-engine" && syscall.Kill(process.PID, syscall.SIGKILL) == nil {
				awaitExit(k.t, process.PID)
				return true
			}
		}
		return false
	})
}

// awaitReady returns false if the daemon was killed, or lost its engine before it had started.
func (k *killing) awaitReady() (ready bool) {
	daemon := k.appliance.Daemon
	must.Eventually(k.t, "the daemon to serve or end", func() bool {
		ready = daemon.Running() && k.appliance.Try("status").Status == 0
		return ready || !daemon.Running()
	})
	if last := daemon.Result(); last.Status >= 0 && (strings.Contains(last.Stderr, "running") || !strings.Contains(last.Stderr, "engine")) {
		k.t.Fatalf("the daemon gave up: %v", last)
	}
	return ready
}

// wantBans checks that each acknowledged batch is in force, and each other whole or not at all.
func (k *killing) wantBans(appliance *rig.Appliance) (acknowledged int) {
	k.t.Helper()
	found := map[string]int{}
	for _, ban := range appliance.Bans() {
		found[ban.Reason]++
	}
	for number, batch := range k.batches {
		if count := found[fmt.Sprint(number)]; count != batch.size && (batch.acknowledged || count > 0) {
			k.t.Fatalf("%d bans are left of batch %d, which is %+v", count, number, *batch)
		}
		if batch.acknowledged {
			acknowledged++
		}
	}
	return acknowledged
}
