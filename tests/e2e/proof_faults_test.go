package e2e_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// awaitWarning waits for a warning with this code, and checks that its message has all these parts.
func awaitWarning(t *testing.T, appliance *rig.Appliance, code string, parts ...string) {
	t.Helper()
	var message string
	must.Eventually(t, "the warning "+code, func() bool {
		message = warningsOfAnyStatus(t, appliance, code)
		return message != ""
	})
	wantText(t, message, parts...)
}

func awaitNoWarning(t *testing.T, appliance *rig.Appliance, code string) {
	t.Helper()
	must.Eventually(t, "the warning "+code+" to clear", func() bool { return warningsOfAnyStatus(t, appliance, code) == "" })
}

// warningsOfAnyStatus is warningsCoded for an appliance that need not be ready.
func warningsOfAnyStatus(t *testing.T, appliance *rig.Appliance, code string) (messages string) {
	t.Helper()
	var status rig.Status
	if result := appliance.Try("status", "--json"); json.Unmarshal([]byte(result.Stdout), &status) != nil {
		t.Fatalf("%v", result)
	}
	for _, warning := range status.Warnings {
		if warning.Code == code {
			messages += warning.Message + "\n"
		}
	}
	return messages
}

// smallDisk returns the root of a tmpfs that is mounted nowhere, and ends with the test.
func smallDisk(t *testing.T) string {
	t.Helper()
	settings, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	must.Succeed(t, err)
	defer unix.Close(settings)
	must.Succeed(t, errors.Join(unix.FsconfigSetString(settings, "size", "1m"), unix.FsconfigCreate(settings)))
	mount, err := unix.Fsmount(settings, unix.FSMOUNT_CLOEXEC, 0)
	must.Succeed(t, err)
	t.Cleanup(func() { unix.Close(mount) })
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), mount)
}

func TestFullDiskWarnsAndServiceGoesOn(t *testing.T) {
	t.Parallel()
	const noSpace = "no space left on device"
	e := newEdge(t, ipv4)
	disk, feed := smallDisk(t), newFeedServer(t, e.server, stranger)
	appliance := e.server.Install()
	appliance.StateDir = disk + "/state"
	configure := func(workers int) {
		appliance.Configure(oneFeed+"access_log: {path: %s/log}\nengine: {workers: %d}\n", feed.URL, disk, workers)
	}
	configure(1)
	appliance.Start()
	appliance.Do("feeds", "refresh")
	if err := os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	stop := load(t, e.bystander, e.port(80))

	awaitWarning(t, appliance, "access_log", disk+"/log", noSpace)
	wantFailure(t, appliance.Try("ban", ipv4.client.String()), 1, "will not survive a restart", noSpace)
	awaitWarning(t, appliance, "journal_unwritable", appliance.StateDir, noSpace)
	wantFailure(t, appliance.Try("upgrade"), 1, "would lose the latest bans", noSpace)
	wantDropped(t, appliance, e.client, e.port(80))
	feed.publish(stranger, otherStranger)
	appliance.Do("feeds", "refresh")
	awaitWarning(t, appliance, "feed_copy", "bad", noSpace)
	wantWhy(t, appliance, otherStranger, "drop", "list")
	configure(2)
	appliance.Do("reload")
	awaitWarning(t, appliance, "last_good_configuration", noSpace)
	if workers := appliance.Status().Engine.Workers; workers != 2 {
		t.Errorf("the reload left %d workers", workers)
	}
	stop()

	must.Succeed(t, os.Remove(disk+"/filler"))
	appliance.Do("ban", "198.19.0.7")
	awaitNoWarning(t, appliance, "journal_unwritable")
	appliance.Do("feeds", "refresh")
	awaitNoWarning(t, appliance, "feed_copy")
	appliance.Do("reload")
	awaitNoWarning(t, appliance, "last_good_configuration")
	// The log's warning tells of lost lines, and so stays for a minute.
	must.Succeed(t, check("hello")(e.bystander.Get(e.port(80), "/with-room")))
	must.Eventually(t, "the log to go on", func() bool {
		log, _ := os.ReadFile(disk + "/log")
		return bytes.Contains(log, []byte("/with-room"))
	})

	// What could not be stored has been by now, and a full disk does not prevent a start.
	appliance.Daemon.Stop(syscall.SIGKILL)
	feed.Close()
	_ = os.WriteFile(disk+"/filler", make([]byte, 1<<20), 0o600) // It fails as above.
	appliance.Start()
	wantDropped(t, appliance, e.client, e.port(80))
	wantWhy(t, appliance, otherStranger, "drop", "list")
	wantBody(t, e.bystander, e.port(80), "hello")
}

func TestEngineOutOfDescriptorsWarnsAndStillReloads(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		const limit = 128
		host, address := rig.Loopback(t), rig.FreeAddress()
		limited := host.Under(rig.Program(t, "prlimit"), fmt.Sprint("--nofile=", limit))
		appliance := limited.Cutwater("engine: {driver: %s, workers: 2}\nlisteners:\n"+responding, driver, address, "hello")
		engine, lasting := appliance.Status().Engine.PID, host.Connect(address, nil)
		stop := repeat(t, func() error { return check("hello")(lasting.Get("/")) })

		var crowd []*rig.Conn
		for i := range limit { // None is heavier than another, so none gives way.
			crowd = append(crowd, host.From(netip.AddrFrom4([4]byte{127, 0, 1, byte(i + 1)})).Connect(address, nil))
		}
		awaitWarning(t, appliance, "descriptors", "engine", "LimitNOFILE")
		waiting := host.Connect(address, nil)
		must.Succeed(t, waiting.Send(rig.Request("/")))
		appliance.Do("ban", "198.19.0.7")
		appliance.Do("reload")
		if b := appliance.Stats().Budget; b.Descriptors.Shed+b.Refused > 0 {
			t.Errorf("got %+v", b)
		}
		stop()

		for _, conn := range crowd {
			conn.Close()
		}
		must.Succeed(t, check("hello")(waiting.Receive()))
		awaitNoWarning(t, appliance, "descriptors")
		appliance.Do("reload")
		if now := appliance.Status().Engine.PID; now != engine {
			t.Errorf("the engine was process %d and is now %d", engine, now)
		}
	})
}

func TestSupervisorOutOfDescriptorsWarnsAndServiceGoesOn(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(proxying, address, host.Serve(hello))
	load(t, host, address)

	// The limit is on a new descriptor's number, so at the lowest free one there is none to be had.
	pid, lowestFree := appliance.Daemon.PID, uint64(0)
	for ; ; lowestFree++ {
		if _, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, lowestFree)); err != nil {
			break
		}
	}
	var ample unix.Rlimit
	must.Succeed(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &ample))
	must.Succeed(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: lowestFree, Max: ample.Max}, nil))

	awaitWarning(t, appliance, "descriptors", "supervisor", "LimitNOFILE")
	if result := appliance.Try("reload"); result.Status == 0 || !strings.Contains(result.Stderr, "too many open files") {
		t.Errorf("want a failure that names the cause from %v", result)
	}
	awaitWarning(t, appliance, "descriptors", "supervisor")

	must.Succeed(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &ample, nil))
	awaitNoWarning(t, appliance, "descriptors")
	appliance.Do("reload")
}

func TestVanishedNICWarnsAndIsFilteredWhenItReturns(t *testing.T) {
	t.Parallel()
	network := testhost.NewNetwork(t)
	outside := rig.Inside(t, network.Client)
	e := edge{ipv4, rig.Inside(t, network.Server), outside.From(ipv4.client), outside.From(ipv4.bystander)}
	appliance := e.server.Cutwater(filtering)
	appliance.Do("ban", ipv4.client.String())
	load(t, e.server, "127.0.0.1:80")

	for range 2 {
		network.Unplug(t)
		awaitWarning(t, appliance, "interface_absent", testhost.NIC)
		appliance.Do("ban", "198.19.0.7")
		wantFailure(t, appliance.Try("status"), 1)

		network.Connect(t, 1500)
		awaitNoWarning(t, appliance, "interface_absent")
		wantDropped(t, appliance, e.client, e.port(80))
		wantBody(t, e.bystander, e.port(80), "hello")
	}
}

func TestCorruptJournalWarnsAndKeepsItsOtherBans(t *testing.T) {
	t.Parallel()
	e := newEdge(t, ipv4)
	appliance := e.server.Cutwater(filtering)
	for _, address := range []string{"198.19.0.7", "198.19.0.8", ipv4.client.String()} {
		appliance.Do("ban", address)
	}
	appliance.Daemon.Stop(syscall.SIGTERM)
	path := filepath.Join(appliance.StateDir, "bans.journal")
	journal, err := os.ReadFile(path)
	must.Succeed(t, err)
	must.Succeed(t, os.WriteFile(path, bytes.Replace(journal, []byte("198.19.0.8"), []byte("198.19.0.9"), 1), 0o600))

	appliance.Start()
	wantBody(t, e.bystander, e.port(80), "hello")
	wantDropped(t, appliance, e.client, e.port(80))
	if bans := appliance.Bans(); len(bans) != 2 || bans[1].Prefix != "198.19.0.7/32" {
		t.Errorf("the bans are %+v, want the two whose records are whole", bans)
	}
	copies, _ := filepath.Glob(path + ".damaged-*")
	if len(copies) != 1 {
		t.Fatalf("the copies of the journal are %v", copies)
	}
	awaitWarning(t, appliance, "journal_damaged", "cutwater bans", copies[0])
	must.Succeed(t, os.Remove(copies[0]))
	awaitNoWarning(t, appliance, "journal_damaged")
}
