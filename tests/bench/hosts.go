package main

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func newHost(t rig.T) *netlab.Host {
	host, err := netlab.NewHost()
	must.Succeed(t, err)
	t.Cleanup(func() { host.Close() })
	return host
}

func indexOf(t rig.T, host *netlab.Host, nic string) int {
	device, err := host.Netlink.LinkByName(nic)
	must.Succeed(t, err)
	return device.Attrs().Index
}

// shell runs a script inside the host, with mounts of its own, and returns its output.
func shell(t rig.T, host *netlab.Host, format string, arguments ...any) string {
	script := fmt.Sprintf(format, arguments...)
	output, err := host.Command(t.Context(), "unshare", "--mount", "sh", "-ec", script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// numberAfter reads a counter from a tool's output.
func numberAfter(t rig.T, label, output string) uint64 {
	match := regexp.MustCompile(label + ` (\d+)`).FindStringSubmatch(output)
	if match == nil {
		t.Fatalf("no %q in: %s", label, output)
	}
	number, err := strconv.ParseUint(match[1], 10, 64)
	must.Succeed(t, err)
	return number
}

// xdpDrops is the veth driver's own count.
func xdpDrops(t rig.T, host *netlab.Host, nic string) uint64 {
	return numberAfter(t, "rx_queue_0_xdp_drops:", shell(t, host, "ethtool --statistics %s", nic))
}
