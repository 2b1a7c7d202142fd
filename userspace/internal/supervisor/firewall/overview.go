package firewall

import "github.com/cutwater/cutwater/userspace/internal/shared/report"

// BanSummary counts the bans and lists the recent ones.
func (f *Firewall) BanSummary() report.BanSummary { return f.store.Summary() }

// OverLimit returns the sources that XDP's limits have just refused.
func (f *Firewall) OverLimit() (over []report.OverLimit, err error) {
	datapath, err := f.runningDatapath()
	if err != nil || datapath == nil {
		return nil, err
	}
	refusals, err := datapath.Refusals(report.OverLimitWindow)
	for _, refusal := range refusals {
		over = append(over, report.OverLimit(refusal))
	}
	return over, err
}
