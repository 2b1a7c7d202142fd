package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const asRoot = "run `sudo cutwater doctor`"

// checkKernel only warns, since vendors carry features back and the probes have the last word.
func (e *examination) checkKernel() {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only on a bad pointer
	release := unix.ByteSliceToString(system.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major < 6 || major == 6 && minor < 1 {
		e.warn("kernel", "Linux "+release+" is older than any that Cutwater is tested on", "use Linux 6.1 or later")
	} else {
		e.ok("kernel", "Linux %s", release)
	}
}

func (e *examination) checkBPF(pinDir string) {
	support := loader.Probe(pinDir)
	switch err := support.Privileges; {
	case err == nil:
		e.ok("capabilities", "enough for XDP")
	case os.Geteuid() == 0:
		e.note("capabilities", e.withoutXDP, err.Error(), "widen the capability bounding set of the service or container")
	default: // the daemon may well run as another user
		e.warn("capabilities", err.Error(), "start Cutwater as root if it is to filter interfaces; the proxy needs no privilege")
	}
	switch err := support.Pins; {
	case err == nil:
		e.ok("bpffs", "%s is on a BPF file system", pinDir)
	case os.IsPermission(err):
		e.skip("bpffs", pinDir+": "+err.Error(), asRoot)
	default:
		e.note("bpffs", e.withoutXDP, pinDir+": "+err.Error(), "mount -t bpf bpf /sys/fs/bpf")
	}

	skipRest := func(why, fix string) {
		for _, name := range []string{"syn_cookies", "sk_lookup"} {
			e.skip(name, why, fix)
		}
	}
	switch {
	case support.Privileges != nil:
		const why = "loading a BPF program takes privileges"
		e.skip("xdp", why, asRoot)
		skipRest(why, asRoot)
	case support.Program != nil:
		e.note("xdp", e.withoutXDP, support.Program.Error(), "use Linux 6.1 or later with BPF, outside any user namespace or seccomp filter that forbids it")
		skipRest("the XDP program does not load", "mend xdp first")
	default:
		e.ok("xdp", "the kernel accepts the program")
		e.checkFeatures(support)
	}
}

func (e *examination) checkFeatures(support loader.Support) {
	if support.Cookies != nil {
		e.warn("syn_cookies", support.Cookies.Error(), "use a newer kernel, or set `syn_cookies: never` and leave cookies to the kernel")
	} else {
		e.ok("syn_cookies", "the kernel accepts cookies from XDP")
	}
	if support.Lookup != nil {
		e.warn("sk_lookup", support.Lookup.Error(), "use Linux 6.1 or later, or do without `also`")
	} else {
		e.ok("sk_lookup", "the kernel accepts the program for `also`")
	}
}

// checkEngineUser concerns only root, since anyone else's engine stays that user.
func (e *examination) checkEngineUser() {
	if os.Geteuid() != 0 {
		return
	}
	var missing []string
	if !holds(unix.CAP_SETUID) {
		missing = append(missing, "CAP_SETUID")
	}
	if !holds(unix.CAP_SETGID) {
		missing = append(missing, "CAP_SETGID")
	}
	if names := strings.Join(missing, " and "); names != "" {
		e.note("engine_user", report.CheckFailed, "root lacks "+names+", so it cannot start the engine as engine.user", "grant "+names+", or run as an ordinary user")
	} else {
		e.ok("engine_user", "root can start the engine as another user")
	}
}

func holds(capability int) bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[capability/32].Effective&(1<<(capability%32)) != 0
}

func (e *examination) checkRing() {
	const allow = "sysctl -w kernel.io_uring_disabled=0, and allow io_uring in any seccomp profile"
	probe, err := engine.New(engine.Options{Workers: 1, Driver: engine.Auto, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		e.note("io_uring", report.CheckFailed, "no engine can start: "+err.Error(), "raise the limit on open files, and allow epoll and eventfd in any seccomp profile")
		return
	}
	fallback := probe.Stats().Fallback
	_ = probe.Shutdown(context.Background()) // it has no connection to wait for
	switch restriction, _ := readSysctl("kernel.io_uring_disabled"); {
	case fallback != "":
		e.warn("io_uring", "the engine would use epoll: "+fallback, allow)
	case restriction == 1 && holds(unix.CAP_SYS_ADMIN): // which let us through, and which the engine lacks
		e.warn("io_uring", "the engine would use epoll, unless engine.user is in kernel.io_uring_group", allow)
	default:
		e.ok("io_uring", "available")
	}
}
