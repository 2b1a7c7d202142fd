// Package netfilter tells whether the host's packet filters let a TCP connection
// begin at its ACK, with a SYN and a SYN-ACK that they never saw. What it does not
// understand, it holds to be in the way.
//
// It looks at the network namespace of the calling thread, and needs CAP_NET_ADMIN.
package netfilter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// Ports is a range of destination ports, with both its ends.
type Ports struct{ First, Last uint16 }

// CheckLegacy fails if legacy iptables or IPVS are in use. Neither announces a change.
func CheckLegacy() error {
	for _, list := range []struct {
		file     string
		headings int
		problem  string
	}{
		{"ip_tables_names", 0, "iptables-legacy has tables"},
		{"ip6_tables_names", 0, "ip6tables-legacy has tables"},
		{"ip_vs", 3, "IPVS has services"},
	} {
		text, err := os.ReadFile("/proc/thread-self/net/" + list.file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("look for packet filters: %w", err)
		}
		if strings.Count(string(text), "\n") > list.headings {
			return fmt.Errorf("%s, which may need to see each SYN", list.problem)
		}
	}
	return nil
}
