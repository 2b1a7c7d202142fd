package firewall

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
	"github.com/cutwater/cutwater/userspace/internal/supervisor/bans"
)

// logInterfaces logs how the filtered NICs differ from before. Call it without the mutex.
func (f *Firewall) logInterfaces(before []report.Interface) {
	after := f.Interfaces()
	for _, nic := range before {
		if !slices.ContainsFunc(after, func(now report.Interface) bool { return now.Name == nic.Name }) {
			f.options.Logger.Info("no longer filtering", "interface", nic.Name)
		}
	}
	for _, nic := range after {
		if nic.Mode != report.Absent && !slices.Contains(before, nic) {
			f.options.Logger.Info("filtering", "interface", nic.Name, "mode", nic.Mode)
		}
	}
}

// tookEffect reports whether a change to the bans that ended so is enforced.
func tookEffect(err error) bool { return err == nil || errors.Is(err, bans.ErrUnsaved) }

// logBans gives a transaction one line, however large it is.
func (f *Firewall) logBans(made *bans.Batch) {
	for first := range made.All {
		if made.Len() > 1 {
			f.options.Logger.Info("banned", "bans", made.Len(), "first", first.Prefix, "origin", first.Origin)
		} else {
			f.logBan("banned", first)
		}
		return
	}
}

func (f *Firewall) logBan(message string, ban report.Ban) {
	expires := any("never")
	if ban.Expires != nil {
		expires = *ban.Expires
	}
	f.options.Logger.Info(message, "prefix", ban.Prefix, "origin", ban.Origin, "reason", ban.Reason, "expires", expires)
}

func (f *Firewall) logUnban(request report.UnbanRequest, lifted int) {
	prefix := any(request.Prefix)
	if request.All {
		prefix = "all"
	}
	f.options.Logger.Info("unbanned", "prefix", prefix, "origin", cmp.Or(request.Origin, "any"), "bans", lifted)
}
