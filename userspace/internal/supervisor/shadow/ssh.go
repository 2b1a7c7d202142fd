package shadow

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	sshPort     = 22
	sshGreeting = "SSH-"
	// greetingTimeout leaves time for a server that is started by its first connection.
	greetingTimeout = 2 * time.Second
)

// SpareSSH returns an error if next has a balancer that current lacks, and that would take
// the place of this host's SSH server.
func SpareSSH(next, current *config.Config, sessions []report.SSHSession) error {
	var asked errgroup.Group
	for _, b := range overListeners(next, onOwnAddresses(next)) {
		if slices.ContainsFunc(current.Balancers, func(old config.Balancer) bool { return old.Address == b.Address && old.Protocol == b.Protocol }) {
			continue
		}
		asked.Go(func() error {
			port := b.Address.Port()
			inUse := slices.ContainsFunc(sessions, func(session report.SSHSession) bool { return session.Server.Port() == port })
			if port == sshPort || inUse || greetsAsSSH(b.Address) {
				return fmt.Errorf("%s: balancer %s would take %s from this host's SSH server", b.Position, b.Name, b.Address)
			}
			return nil
		})
	}
	return asked.Wait()
}

// greetsAsSSH asks the listener itself, since its process is hidden from a daemon with few
// capabilities. The address is this host's own.
func greetsAsSSH(address netip.AddrPort) bool {
	deadline := time.Now().Add(greetingTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).Dial("tcp", address.String())
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(deadline)
	greeting, _ := io.ReadAll(io.LimitReader(conn, int64(len(sshGreeting))))
	return string(greeting) == sshGreeting
}
