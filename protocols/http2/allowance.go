package http2

import "time"

// A quota says how many frames of one kind a peer may send without giving us work to show for them.
type quota struct {
	burst, perSecond float64
	exceeded         error
}

var (
	// A browser cancels hundreds of images a second while a list or a map scrolls.
	resetQuota    = quota{2000, 500, excess(abuseResets, "too many streams were reset")}
	pingQuota     = quota{500, 100, excess(abusePings, "too many PING frames")}
	settingsQuota = quota{100, 10, excess(abuseSettings, "too many SETTINGS frames")}
	emptyQuota    = quota{1000, 100, excess(abuseEmptyFrames, "too many frames without effect")}
)

// emptyPerStream is how often an honest peer reorders a stream or widens its window.
const emptyPerStream = 4

// An allowance is a leaky bucket. The zero value has nothing spent.
type allowance struct {
	spent float64
	last  time.Time
}

func (a *allowance) spend(q *quota, now time.Time) error {
	a.earn(now.Sub(a.last).Seconds() * q.perSecond)
	a.last = now
	if a.spent++; a.spent > q.burst {
		return q.exceeded
	}
	return nil
}

func (a *allowance) earn(amount float64) { a.spent = max(a.spent-amount, 0) }

// allowances are all that one peer has.
type allowances struct {
	resets, pings, settings, empty allowance
	// updates counts the WINDOW_UPDATE frames that our DATA explains. It has no ceiling, since a slow
	// reader sends them long after the data.
	updates int64
}

func (a *allowances) spendPing() error     { return a.pings.spend(&pingQuota, time.Now()) }
func (a *allowances) spendSettings() error { return a.settings.spend(&settingsQuota, time.Now()) }
func (a *allowances) spendEmpty() error    { return a.empty.spend(&emptyQuota, time.Now()) }

// spendReset also pays for the frames of a stream that may have ended before its head was sent.
func (a *allowances) spendReset() error {
	a.empty.earn(emptyPerStream)
	return a.resets.spend(&resetQuota, time.Now())
}

func (a *allowances) spendUpdate() error {
	if a.updates == 0 {
		return a.spendEmpty()
	}
	a.updates--
	return nil
}

// sentHead pays for what honest peers do with a stream: cancel it, ping, reorder it, widen its window.
func (a *allowances) sentHead() {
	a.resets.earn(1)
	a.pings.earn(1)
	a.empty.earn(emptyPerStream)
}

// sentData pays for a ping that measures the link, and for updates of both windows in small steps.
func (a *allowances) sentData(size int) {
	a.pings.earn(1)
	a.updates += 2 + int64(size)/128
}
