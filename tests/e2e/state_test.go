package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func wantStored(t *testing.T, a *rig.Appliance, names ...string) {
	t.Helper()
	must.Eventually(t, fmt.Sprint(names, " to be written"), func() bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			_, err := os.Stat(filepath.Join(a.StateDir, name))
			return err != nil
		})
	})
}

// removeState takes the directory away in one step, so that the daemon cannot write into what is being removed.
func removeState(t *testing.T, a *rig.Appliance) {
	t.Helper()
	must.Succeed(t, os.Rename(a.StateDir, a.StateDir+".gone"))
	must.Succeed(t, os.RemoveAll(a.StateDir+".gone"))
}

func TestARemovedStateDirectoryIsWrittenAgain(t *testing.T) {
	t.Parallel()
	g := newGreeter(t, "old")
	g.Do("ban", "198.18.7.7", "--reason", "kept")
	g.try("unconfirmed")
	removeState(t, g.Appliance)
	wantStored(t, g.Appliance, "lock", "bans.journal", "last-good.json", "unconfirmed.json")
	if p := confirmationOf(g.Appliance); !p.warns("state_directory") {
		t.Errorf("status has %+v", p)
	}
	restart(g.Appliance, syscall.SIGKILL)
	g.want("old")

	removeState(t, g.Appliance)
	restart(g.Appliance, syscall.SIGTERM)
	g.want("old")
	if bans := g.Bans(); len(bans) != 1 || bans[0].Reason != "kept" {
		t.Errorf("the bans are %+v", bans)
	}
}

func TestALargeBodyIsHeldAfterTheStateDirectoryIsRemoved(t *testing.T) {
	t.Parallel()
	host, address := rig.Loopback(t), rig.FreeAddress()
	appliance := host.Cutwater(proxying, address, host.Serve(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, size)
	}))
	removeState(t, appliance)
	const size = 4 << 20
	chunked := fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", size, strings.Repeat("x", size))
	must.Succeed(t, check(fmt.Sprint(size))(host.Connect(address, nil).Exchange(chunked)))
}

func TestPinnedBansOutliveTheirStateDirectory(t *testing.T) {
	eachFamily(t, func(t *testing.T, e edge) {
		appliance := e.server.Cutwater(filtering)
		appliance.Do("ban", e.family.client.String())
		appliance.Do("ban", "240.1.0.0/16", "--for", "1h")
		before := appliance.Bans()
		appliance.Daemon.Stop(syscall.SIGTERM)
		removeState(t, appliance)
		appliance.Start()

		wantDropped(t, appliance, e.client, e.port(80))
		after := appliance.Bans()
		if !slices.EqualFunc(before, after, func(a, b rig.Ban) bool {
			return a.Prefix == b.Prefix && a.Scope == b.Scope && (a.Expires == nil) == (b.Expires == nil) &&
				(a.Expires == nil || a.Expires.Sub(*b.Expires).Abs() < rig.Patience)
		}) {
			t.Errorf("%+v came back as %+v", before, after)
		}
		wantText(t, appliance.Do("status").Stdout, "2 bans were recovered")
		wantStored(t, appliance, "bans.journal")
	})
}

func TestAReadOnlyStateDirectoryStopsNoStart(t *testing.T) {
	t.Parallel()
	for name, used := range map[string]bool{"used": true, "empty": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newEdge(t, ipv4)
			appliance := e.server.Install()
			appliance.Configure(filtering)
			must.Succeed(t, os.Mkdir(appliance.StateDir, 0o711))
			must.Succeed(t, unix.Mount("state", appliance.StateDir, "tmpfs", 0, ""))
			t.Cleanup(func() { _ = unix.Unmount(appliance.StateDir, unix.MNT_DETACH) })
			if used {
				appliance.Do("ban", ipv4.bystander.String())
			}
			must.Succeed(t, unix.Mount("", appliance.StateDir, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))

			appliance.Start()
			wantBody(t, e.client, e.port(80), "hello")
			if used {
				wantDropped(t, appliance, e.bystander, e.port(80))
			}
			wantText(t, appliance.Do("status").Stdout, "read-only file system")
			wantFailure(t, appliance.Try("ban", ipv4.client.String()), 1, "will not survive")
			wantDropped(t, appliance, e.client, e.port(80))

			must.Succeed(t, unix.Mount("", appliance.StateDir, "", unix.MS_REMOUNT, ""))
			must.Eventually(t, "the warnings to end", func() bool { return !strings.Contains(appliance.Do("status").Stdout, "read-only") })
			wantStored(t, appliance, "lock", "last-good.json")
			appliance.Daemon.Stop(syscall.SIGKILL)
			if !slices.ContainsFunc(appliance.Bans(), func(ban rig.Ban) bool { return ban.Prefix == ipv4.client.String()+"/32" }) {
				t.Errorf("the journal has %+v", appliance.Bans())
			}
		})
	}
}
