package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/essential"
)

// SpareSessions returns an error if applying c would cut one of the sessions. One that is
// cut already does not count: a terminal multiplexer remembers sessions that have ended.
func (f *Firewall) SpareSessions(c *config.Config, sessions []report.SSHSession) error {
	if len(sessions) == 0 || len(c.Interfaces) == 0 {
		return nil
	}
	next, err := f.preview(c, sessions)
	if err != nil {
		return err
	}
	filtered := f.Interfaces()
	for _, session := range sessions {
		for _, nic := range c.Interfaces {
			if !essential.MayCross(nic.Name, session.Client.Addr(), session.Server.Addr()) {
				continue
			}
			cause := f.cutBy(next, session, nic.Name)
			isFiltered := slices.ContainsFunc(filtered, func(other report.Interface) bool { return other.Name == nic.Name })
			if cause != "" && (!isFiltered || f.cutBy(f.policy.Load(), session, nic.Name) == "") {
				return fmt.Errorf("%s would cut your SSH session from %s to %s", cause, session.Client.Addr(), session.Server)
			}
		}
	}
	return nil
}

// preview compiles c with only those of its feeds' entries that hold a session's client.
func (f *Firewall) preview(c *config.Config, sessions []report.SSHSession) (*policy, error) {
	loaded, err := f.feeds.Preview(c.Firewall.Feeds)
	if err != nil {
		return nil, err
	}
	for i, feed := range loaded {
		var holding []netip.Prefix
		for _, prefix := range feed.Prefixes {
			if slices.ContainsFunc(sessions, func(session report.SSHSession) bool { return prefix.Contains(session.Client.Addr()) }) {
				holding = append(holding, prefix)
			}
		}
		loaded[i].Prefixes = holding
	}
	return compile(c, loaded, &policy{})
}

// cutBy names what keeps a session's packets from the SSH server, if anything does. A limit only slows them.
func (f *Firewall) cutBy(p *policy, session report.SSHSession, nic string) string {
	q := f.inquire(p, p.compiled, report.Flow{
		Protocol: "tcp", Interface: nic,
		Source: session.Client.Addr(), SourcePort: session.Client.Port(),
		To: session.Server.Addr(), Port: session.Server.Port(),
	})
	switch {
	case q.allowed():
	case q.banned():
		return "the ban on " + q.Ban.Prefix.String()
	case q.listed(), q.ruledOut():
		return fmt.Sprintf("%s: the %s %s", config.Position{File: q.File, Line: q.Line}, q.Reason, q.Name)
	}
	if b, taken := p.claiming(q.Flow); taken {
		return fmt.Sprintf("%s: the balancer %s", b.Position, b.Name)
	}
	return ""
}
