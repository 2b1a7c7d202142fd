package loader

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"
)

// checkPrivileges names the missing capabilities, where the kernel would only
// say EPERM, or have its verifier reject the program.
func checkPrivileges() error { return checkPrivilegesFor("XDP") }

func checkPrivilegesFor(feature string) error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return fmt.Errorf("read this process's capabilities: %w", err)
	}
	held := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	var missing []string
	if !held(unix.CAP_BPF) && !held(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_BPF")
	}
	if !held(unix.CAP_NET_ADMIN) {
		missing = append(missing, "CAP_NET_ADMIN")
	}
	if !held(unix.CAP_PERFMON) && !held(unix.CAP_SYS_ADMIN) {
		missing = append(missing, "CAP_PERFMON")
	}
	if len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s needs %s: run as root, or grant them (with systemd, AmbientCapabilities=%s)",
		os.ErrPermission, feature, strings.Join(missing, ", "), strings.Join(missing, " "))
}

// explainLoadFailure adds the likely cause. Probing only after a failure keeps
// a good start quick.
func explainLoadFailure(err error) error {
	const failed = "load the XDP program"
	switch {
	case errors.Is(err, unix.ENOSYS):
		return fmt.Errorf("%s: the kernel has no bpf() call: use one built with CONFIG_BPF_SYSCALL: %w", failed, err)
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("%s: bpf() is forbidden here: run outside any user namespace, and allow it in the seccomp profile: %w", failed, unix.EPERM)
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%s: the maps do not fit: raise the memory limit, lower max_bans or shorten the lists: %w", failed, err)
	case errors.Is(features.HaveProgramHelper(ebpf.XDP, asm.FnXdpGetBuffLen), ebpf.ErrNotSupported):
		return fmt.Errorf("%s: the kernel lacks multi-buffer XDP: use Linux 6.1 or later: %w", failed, err)
	}
	return fmt.Errorf("%s: %w", failed, err)
}
