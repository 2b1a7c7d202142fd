package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
)

// MemoryCap is a memory cgroup below this process's own. It ends with the test.
type MemoryCap struct {
	t     T
	dir   string
	files cgroupFiles
}

// cgroupFiles are the names that differ between the two versions of cgroups.
type cgroupFiles struct{ mount, limit, events string }

var (
	cgroupV1 = cgroupFiles{"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.oom_control"}
	cgroupV2 = cgroupFiles{"/sys/fs/cgroup", "memory.max", "memory.events"}
)

// NewMemoryCap fails where this process's cgroup may have no child with a limit. It changes no other cgroup.
func NewMemoryCap(t T, bytes int) (*MemoryCap, error) {
	parent, files, err := ownCgroup()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "cutwater-")
	if err != nil {
		return nil, err
	}
	c := &MemoryCap{t, dir, files}
	// The engine reads its limit as another user.
	if err := errors.Join(os.Chmod(dir, 0o755), c.set(files.limit, bytes)); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	// Swap would hide an excess. Each version has one of these, if the kernel counts swap at all.
	_, _ = c.set("memory.memsw.limit_in_bytes", bytes), c.set("memory.swap.max", 0)
	t.Cleanup(func() {
		must.Eventually(t, "the cgroup to empty", func() bool { return !errors.Is(os.Remove(dir), syscall.EBUSY) })
	})
	return c, nil
}

func ownCgroup() (dir string, files cgroupFiles, err error) {
	self, err := procfs.Self()
	if err != nil {
		return "", files, err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return "", files, err
	}
	files = cgroupV1
	i := slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return slices.Contains(g.Controllers, "memory") })
	if i < 0 {
		files, i = cgroupV2, slices.IndexFunc(groups, func(g procfs.Cgroup) bool { return g.HierarchyID == 0 })
	}
	if i < 0 {
		return "", files, errors.New("this process is in no memory cgroup")
	}
	return filepath.Join(files.mount, groups[i].Path), files, nil
}

// set creates no file, so it fails in a folder that is not a cgroup with that setting.
func (c *MemoryCap) set(name string, value int) error {
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(file, value)
	return errors.Join(err, file.Close())
}

// Wrapper starts a program under the cap.
func (c *MemoryCap) Wrapper() []string {
	return []string{"sh", "-ec", `echo $$ >"$0"; exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}
}

// Kills counts the processes that the kernel has killed for want of memory.
func (c *MemoryCap) Kills() int {
	c.t.Helper()
	events, err := os.ReadFile(filepath.Join(c.dir, c.files.events))
	must.Succeed(c.t, err)
	match := regexp.MustCompile(`(?m)^oom_kill (\d+)$`).FindSubmatch(events)
	if match == nil {
		c.t.Fatalf("no oom_kill in %q", events)
	}
	kills, err := strconv.Atoi(string(match[1]))
	must.Succeed(c.t, err)
	return kills
}
