package netlab

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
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
func (b *BPFFS) Close() error { return b.mount.Close() }
