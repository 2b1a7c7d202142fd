package firewall

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Why returns the verdict that a new connection would get. It takes the steps of
// the XDP program, in the same order, and asks the kernel only about limits and balancers.
func (f *Firewall) Why(flow report.Flow) (report.Why, error) {
	policy := f.policy.Load()
	flow, err := policy.complete(flow)
	if err != nil {
		return report.Why{}, err
	}
	compiled, err := policy.lists()
	if err != nil {
		return report.Why{}, err
	}
	q := f.inquire(policy, compiled, flow)
	for _, step := range []func() bool{q.essential, q.allowed, q.banned, q.listed, q.ruledOut, q.limited} {
		if step() {
			break
		}
	}
	if q.Verdict == report.VerdictPass && !isDHCPReply(flow) {
		q.balance()
	}
	q.noteSteering()
	return q.Why, nil
}

// An inquiry is an answer in the making. Each step reports whether it is final.
type inquiry struct {
	report.Why
	policy   *policy
	catalog  *catalog
	bans     []report.Ban // that cover the source
	datapath func() (*loader.Datapath, error)
	exempt   bool
}

func (f *Firewall) inquire(p *policy, compiled *catalog, flow report.Flow) *inquiry {
	q := &inquiry{
		Why:      report.Why{Address: flow.Source, Verdict: report.VerdictPass, Flow: flow, Observed: []report.Match{}, Notes: []string{}},
		policy:   p,
		catalog:  compiled,
		bans:     f.store.Covering(netip.PrefixFrom(flow.Source, flow.Source.BitLen())),
		datapath: f.runningDatapath,
	}
	if f.dry {
		q.datapath = func() (*loader.Datapath, error) { return nil, errors.New("the kernel is not asked about a file") }
	}
	if len(q.bans) > 0 {
		q.Ban = &q.bans[0]
	}
	return q
}

func (q *inquiry) credit(name string, at config.Position) {
	q.Name, q.File, q.Line = name, at.File, at.Line
}

// drop reports whether the match is final, which an observed one is not.
func (q *inquiry) drop(reason, name string, at config.Position, observed bool) bool {
	if observed {
		q.Observed = append(q.Observed, report.Match{Reason: reason, Name: name, File: at.File, Line: at.Line})
		return false
	}
	q.Verdict, q.Reason = report.VerdictDrop, reason
	q.credit(name, at)
	return true
}

func (q *inquiry) essential() bool {
	if isDHCPReply(q.Flow) {
		q.Name = "dhcp"
		return true
	}
	return false
}

// allowed also finds out whether the source is exempt.
func (q *inquiry) allowed() bool {
	var found entry
	found, q.exempt = q.catalog.first(q.catalog.roles.Exempt, q.Address)
	q.credit(found.list, found.position)
	return q.catalog.table.Lookup(q.Address)&q.catalog.roles.Allowed != 0
}

func (q *inquiry) banned() bool {
	_, balanced := q.policy.claiming(q.Flow)
	for _, ban := range q.bans {
		if q.exempt || ban.Scope != report.ScopeHost && !balanced && !q.policy.serves(q.Flow) {
			continue
		}
		q.Ban = &ban
		final := q.drop(report.ReasonBan, ban.Origin, config.Position{}, q.catalog.roles.ObserveBans)
		if final {
			q.Expires = ban.Expires
		}
		return final
	}
	return false
}

func (q *inquiry) listed() bool {
	holding := q.catalog.table.Lookup(q.Address)
	for i, list := range q.catalog.lists {
		blocks := list.Role == loader.Block || list.Role == loader.BlockFeed && !q.exempt
		if blocks && holding.Has(i) && q.drop(report.ReasonList, list.Name, list.find(q.Address).position, list.Observe) {
			return true
		}
	}
	return false
}

func (q *inquiry) ruledOut() bool {
	for _, rule := range q.policy.config.Firewall.Rules {
		switch fits, open := matchRule(rule, q.Flow); {
		case !fits:
		case len(open) > 0:
			q.Notes = append(q.Notes, fmt.Sprintf("the rule %q at %s may match first; give %s to find out", rule.Name, rule.Position, strings.Join(open, " and ")))
		case !rule.Drop:
			if !q.exempt {
				q.credit(rule.Name, rule.Position)
			}
			return false
		case q.drop(report.ReasonRule, rule.Name, rule.Position, rule.Observe):
			return true
		}
	}
	return false
}

func (q *inquiry) limited() bool {
	for _, limit := range q.policy.config.Firewall.Limits {
		if q.exempt || !matchLimit(limit, q.Flow) {
			continue
		}
		datapath, err := q.datapath()
		if err != nil {
			q.Notes = append(q.Notes, fmt.Sprintf("cannot tell whether the source is over a limit: %v", err))
		}
		if datapath == nil {
			return false
		}
		reason := datapath.Limited(q.Address, limit.Name)
		applies := reason == report.ReasonPacketRate || reason != "" && q.Flow.Protocol == "tcp"
		if applies && q.drop(reason, limit.Name, limit.Position, limit.Observe) {
			return true
		}
	}
	return false
}

// OpenDry returns a firewall that only answers questions about a configuration. It knows no bans, and
// touches neither the kernel nor any state.
func OpenDry(c *config.Config) (*Firewall, error) {
	f, err := Open(Options{})
	if err != nil {
		return nil, err
	}
	f.dry = true
	if err := f.configure(c, func(*policy) error { return nil }); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
