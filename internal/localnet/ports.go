package localnet

import (
	"fmt"
	"os"
	"strings"
)

// ClientPorts returns the range from which the host's own connections get their ports.
func ClientPorts() (first, last uint16, err error) {
	text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if err == nil {
		_, err = fmt.Sscan(string(text), &first, &last)
	}
	return first, last, err
}

// IsReserved reports whether the host keeps a port from its own connections. It
// says no if it cannot tell.
func IsReserved(port uint16) bool {
	text, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_reserved_ports")
	for span := range strings.SplitSeq(string(text), ",") {
		var first, last uint16
		_, _ = fmt.Sscanf(span, "%d-%d", &first, &last) // a single port leaves last at 0
		if first <= port && port <= max(first, last) {
			return true
		}
	}
	return false
}
