package feeds

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// defaultRefresh is for a feed that names none. Files are read again too, since
	// a network file system reports no changes.
	defaultRefresh = time.Hour
	// politePause follows a request that failed. Spamhaus bars whoever asks more often.
	politePause   = time.Hour
	maxRetryAfter = 24 * time.Hour
	// A failure that troubled no server is retried soon, and ever more slowly.
	firstRetry   = 5 * time.Second
	longestRetry = time.Minute
)

func refreshOf(settings config.Feed) time.Duration { return cmp.Or(settings.Refresh, defaultRefresh) }

// backOff returns the pause after so many failures in a row.
func backOff(failures int, longest time.Duration) time.Duration {
	return min(firstRetry<<min(max(failures-1, 0), 16), longest)
}

// pause returns how long after a request the next is due.
func (r request) pause(settings config.Feed) time.Duration {
	refresh := refreshOf(settings)
	switch {
	case r.RetryAfter > 0: // the server has named its own terms, which the embargo keeps
		return backOff(r.Failures, min(refresh, politePause))
	case r.Failures > 0 || r.Unfinished:
		return min(refresh, politePause)
	}
	return refresh
}

// untilDue returns how long a URL's next download must wait, and whether it will be ahead of time.
func (m *Manager) untilDue(f feed) (wait time.Duration, early bool) {
	last, found := m.ledger.last(f.Feed)
	if !found && f.hasOwnList() && !f.edition.Updated.After(m.now()) {
		last, found = request{Time: f.edition.Updated}, true // all that a copy alone tells
	}
	if !found {
		return m.ledger.embargo(f.Feed), false
	}
	pause := last.pause(f.Feed)
	// A feed that lacks its list through no fault of the server's may ask once more.
	switch {
	case f.hasOwnList():
	case last.Reading != requestOf(f.Feed).Reading:
		pause = 0
	case last.Outage: // nothing was downloaded, and one bad moment must not leave the host without the list for an hour
		pause = min(pause, backOff(2*last.Failures-1, politePause))
	case last.Early || last.Failures > 0:
		pause = min(pause, politePause)
	case last.Unfinished:
		pause = min(pause, longestRetry)
	default:
		pause = 0
	}
	age := m.now().Sub(last.Time)
	return max(pause-age, m.ledger.embargo(f.Feed)), age < last.pause(f.Feed)
}

// A visit is one attempt's entry in the ledger.
type visit struct {
	ledger *ledger
	request
	sent bool
}

func (m *Manager) newVisit(f feed) *visit {
	v := &visit{ledger: m.ledger, request: requestOf(f.Feed)}
	if isURL(f.Feed.Source) {
		last, _ := m.ledger.last(f.Feed)
		_, v.Early = m.untilDue(f)
		v.Early, v.Failures, v.Error = v.Early && !f.hasOwnList(), last.Failures, last.Error
	}
	return v
}

// begin comes before the request is sent, so that it counts even if a crash follows.
func (v *visit) begin() {
	if !v.sent {
		v.sent, v.Unfinished = true, true
		v.ledger.record(v.request)
	}
}

// end notes the outcome, unless the server was never asked or we left it ourselves.
func (v *visit) end(err error) {
	if !v.sent || errors.Is(err, errClosed) || errors.Is(err, errOvertaken) {
		return
	}
	if v.Unfinished = false; err == nil {
		v.Failures, v.Error = 0, ""
	} else {
		v.Failures, v.Error = v.Failures+1, err.Error()
	}
	v.ledger.record(v.request)
}

// recall gives a feed the outcome of the request that it sent before a restart.
func (m *Manager) recall(f *feed) {
	last, found := m.ledger.last(f.Feed)
	if !found {
		return
	}
	f.checked = last.Time
	if last.Error != "" && last.Reading == requestOf(f.Feed).Reading {
		f.failure = errors.New(last.Error)
	} else if !f.hasOwnList() && (last.Unfinished || last.Early) {
		f.failure = fmt.Errorf("%s: its last download was cut off or lost; `cutwater feeds refresh %s` need not wait for the next", displayed(f.Feed.Source), f.Feed.Name)
	}
}

// retryAfter returns the wait that an answer asks for, in whole seconds, or 0.
func retryAfter(header http.Header, now time.Time) int64 {
	const most = uint64(maxRetryAfter / time.Second)
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return int64(min(max(seconds, 1), most))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		now = date // the two clocks may differ
	}
	return int64((min(max(until.Sub(now), time.Second), maxRetryAfter) + time.Second - 1) / time.Second)
}
