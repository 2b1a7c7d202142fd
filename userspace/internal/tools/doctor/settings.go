package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/localnet"
)

// Each floor is at or under the default of the kernel or of systemd, so only a lowered setting is reported.
const (
	fewestClientPorts = 16384
	fewestFiles       = 65536
	leastLockedMemory = 8 << 20
)

var sysctls = []struct {
	name  string
	least int
	harm  string
}{
	{"net.ipv4.tcp_syncookies", 1, "the kernel takes no SYN cookie, its own or XDP's"},
	{"net.netfilter.nf_conntrack_tcp_loose", 1, "XDP answers no SYN with a cookie"},
	{"net.ipv4.tcp_timestamps", 1, "connections made by a cookie lose window scaling and SACK"},
	{"net.core.somaxconn", 4096, "few connections can wait while an engine starts"},
	{"net.core.bpf_jit_enable", 1, "the XDP program is interpreted"},
}

func readSysctl(name string) (int, error) {
	text, err := os.ReadFile("/proc/sys/" + strings.ReplaceAll(name, ".", "/"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

func (e *examination) checkSysctls() {
	for _, sysctl := range sysctls {
		switch value, err := readSysctl(sysctl.name); {
		case errors.Is(err, fs.ErrNotExist): // not in this kernel or this namespace
		case err != nil:
			e.skip(sysctl.name, err.Error(), asRoot)
		case value < sysctl.least:
			e.warn(sysctl.name, fmt.Sprintf("it is %d, so %s", value, sysctl.harm), fmt.Sprintf("sysctl -w %s=%d", sysctl.name, sysctl.least))
		default:
			e.ok(sysctl.name, "%d", value)
		}
	}
	e.checkClientPorts()
	e.checkTrackingRoom()
}

func (e *examination) checkClientPorts() {
	const name = "net.ipv4.ip_local_port_range"
	first, last, err := localnet.ClientPorts()
	switch count := int(last) - int(first) + 1; {
	case err != nil:
		e.skip(name, err.Error(), "mount /proc")
	case count < fewestClientPorts:
		e.warn(name, fmt.Sprintf("only %d connections can be open to one upstream server", count), "sysctl -w "+name+"='32768 60999'")
	default:
		e.ok(name, "%d ports", count)
	}
}

func (e *examination) checkTrackingRoom() {
	const name = "net.netfilter.nf_conntrack_max"
	room, err := readSysctl(name)
	if err != nil || room == 0 {
		return // no tracking, or no limit to it
	}
	if flows, _ := readSysctl("net.netfilter.nf_conntrack_count"); flows > room/10*9 {
		e.warn(name, fmt.Sprintf("%d of %d flows are in use, and a full table drops new connections", flows, room), fmt.Sprintf("sysctl -w %s=%d", name, 2*room))
	} else {
		e.ok(name, "%d of %d flows are in use", flows, room)
	}
}

// checkLimits goes by the hard limits, to which Cutwater raises the soft ones when it needs to.
func (e *examination) checkLimits() {
	if files := hardLimit(unix.RLIMIT_NOFILE); files < fewestFiles {
		e.warn("open_files", fmt.Sprintf("the hard limit is %d, and a proxied connection takes two", files),
			"set LimitNOFILE=1048576 under systemd, or `ulimit -Hn 1048576` as root")
	} else {
		e.ok("open_files", "the hard limit is %d", files)
	}

	const lift = "set LimitMEMLOCK=infinity under systemd, or `ulimit -l unlimited` as root"
	devices, _ := os.ReadDir("/sys/class/infiniband")
	switch locked := hardLimit(unix.RLIMIT_MEMLOCK); {
	case locked == unix.RLIM_INFINITY:
		e.ok("locked_memory", "no limit")
	case locked < leastLockedMemory:
		e.warn("locked_memory", "the hard limit is "+humanize.IBytes(locked)+", and RDMA's buffers and, on newer kernels, io_uring's rings count against it", lift)
	case len(devices) > 0 && !holds(unix.CAP_SYS_RESOURCE):
		e.warn("locked_memory", "the hard limit is "+humanize.IBytes(locked)+", and each RDMA connection's buffers count against it", lift)
	default:
		e.ok("locked_memory", "the hard limit is %s", humanize.IBytes(locked))
	}
}

func hardLimit(resource int) uint64 {
	var limit unix.Rlimit
	_ = unix.Getrlimit(resource, &limit) // it fails only on an unknown resource
	return limit.Max
}
