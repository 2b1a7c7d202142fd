package netlab

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/xdplink"
)

// BPFFS is a BPF file system that is mounted nowhere, so that its pins end with
// this process however it ends.
type BPFFS struct{ mount *os.File }

// NewBPFFS makes an empty one, which needs CAP_SYS_ADMIN.
func NewBPFFS() (*BPFFS, error) {
	settings, err := unix.Fsopen("bpf", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("open a BPF file system: %w", err)
	}
	defer unix.Close(settings)
	if err := unix.FsconfigCreate(settings); err != nil {
		return nil, fmt.Errorf("create a BPF file system: %w", err)
	}
	mount, err := unix.Fsmount(settings, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("mount a BPF file system: %w", err)
	}
	return &BPFFS{os.NewFile(uintptr(mount), "bpffs")}, nil
}

// Path leads to the file system's root until Close, for other privileged processes too.
func (b *BPFFS) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), b.mount.Fd()) }

// Close drops the file system and all that is pinned in it.
func (b *BPFFS) Close() error {
	_ = fs.WalkDir(os.DirFS(b.Path()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			quiesceIfXDP(filepath.Join(b.Path(), name))
		}
		return nil
	})
	return b.mount.Close()
}

// quiesceIfXDP is for a pin that is about to go, since a lab's NICs are veths that still carry packets.
func quiesceIfXDP(pin string) {
	attached, err := link.LoadPinnedLink(pin, nil)
	if err != nil {
		return // a map or a program
	}
	defer attached.Close()
	if info, err := attached.Info(); err == nil && info.XDP() != nil {
		xdplink.Quiesce(attached)
	}
}
