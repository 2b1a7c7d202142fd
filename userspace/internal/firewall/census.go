package firewall

import "github.com/cutwater/cutwater/userspace/internal/report"

// Census counts the bans and describes the feeds, but for their hits. It reads no ban and no map.
func (f *Firewall) Census() (bans int, feeds []report.Feed) {
	return f.store.Len(), f.feeds.Report().Feeds
}
