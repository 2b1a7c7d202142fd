package feeds

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	ledgerVersion = 1
	ledgerName    = "requests.json"
	maxRequests   = 256 // the latest; several times as many as there can be feeds
	maxLedger     = 1 << 20
	maxReason     = 500 // bytes of a failure's message
)

// A request is the last one that a feed sent to a URL, and what came of it.
type request struct {
	Feed    string `json:"feed"`
	Source  string `json:"source_sha256"`
	Reading string `json:"reading_sha256"` // of the keys that say how the list is read
	// Time is when it ended or, if it never did, when it was sent.
	Time       time.Time `json:"time"`
	Unfinished bool      `json:"unfinished,omitempty"`
	Early      bool      `json:"early,omitempty"`    // it was sent ahead of time, for want of a list
	Failures   int       `json:"failures,omitempty"` // in a row
	Error      string    `json:"error,omitempty"`
	Outage     bool      `json:"outage,omitempty"`      // the server answered 5xx
	RetryAfter int64     `json:"retry_after,omitempty"` // seconds from Time
}

type ledgerFile struct {
	Version  int       `json:"version"`
	Requests []request `json:"requests"`
}

// A ledger remembers requests across restarts, also those of feeds that have gone.
// Its times are on the monotonic clock, so only the file meets a clock that jumps.
type ledger struct {
	dir string // "": remember in memory alone
	now func() time.Time

	mutex    sync.Mutex
	loaded   bool
	dirty    bool
	requests []request // the latest last
}

func (l *ledger) path() string { return filepath.Join(l.dir, ledgerName) }

// load reads the file at first use. One that is of no use costs each feed one download.
func (l *ledger) load() {
	if l.loaded || l.dir == "" {
		return
	}
	l.loaded = true
	content, err := readRegular(l.path(), maxLedger)
	var file ledgerFile
	if err != nil || json.Unmarshal(content, &file) != nil || file.Version != ledgerVersion {
		return
	}
	now := l.now()
	for _, r := range file.Requests {
		// A time in the future counts as now, and is stored so, lest each restart begin the wait anew.
		age := now.Sub(r.Time)
		l.dirty = l.dirty || age < 0
		r.Time = now.Add(-max(age, 0))
		r.RetryAfter = min(max(r.RetryAfter, 0), int64(maxRetryAfter/time.Second))
		l.requests = append(l.requests, r)
	}
}

// last returns a feed's last request to its present source.
func (l *ledger) last(settings config.Feed) (request, bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.load()
	if i := slices.IndexFunc(l.requests, requestOf(settings).replaces); i >= 0 {
		return l.requests[i], true
	}
	return request{}, false
}

func requestOf(settings config.Feed) request {
	return request{Feed: settings.Name, Source: sourceDigest(settings), Reading: digest([]byte(readingOf(settings)))}
}

func (r request) replaces(other request) bool {
	return r.Feed == other.Feed && r.Source == other.Source
}

// embargo returns what is left of the wait that a URL's server last asked of any feed.
func (l *ledger) embargo(settings config.Feed) time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.load()
	source := sourceDigest(settings)
	for _, r := range slices.Backward(l.requests) {
		if r.Source == source && r.RetryAfter > 0 {
			return max(time.Duration(r.RetryAfter)*time.Second-l.now().Sub(r.Time), 0)
		} else if r.Source == source && r.Failures == 0 && !r.Unfinished {
			break
		}
	}
	return 0
}

// record notes a request as of now. If that cannot be stored, store says so and tries again.
func (l *ledger) record(r request) {
	l.mutex.Lock()
	l.load()
	r.Time, r.Error = l.now(), r.Error[:min(len(r.Error), maxReason)]
	l.requests = append(slices.DeleteFunc(l.requests, r.replaces), r)
	l.requests, l.dirty = l.requests[max(len(l.requests)-maxRequests, 0):], true
	l.mutex.Unlock()
	_ = l.store()
}

// store writes the file, if it is behind or has gone.
func (l *ledger) store() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.dir == "" || len(l.requests) == 0 {
		return nil
	}
	if _, err := os.Stat(l.path()); !l.dirty && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	file, now := ledgerFile{ledgerVersion, slices.Clone(l.requests)}, l.now()
	for i, r := range file.Requests {
		file.Requests[i].Time = now.Add(r.Time.Sub(now)).UTC() // by the clock as it is set now
	}
	content, err := json.Marshal(file)
	if err == nil {
		err = replaceFile(l.path(), content)
	}
	if l.dirty = err != nil; l.dirty {
		return fmt.Errorf("cannot store the time of its last download: %w; until it can, a restart may download too soon", err)
	}
	return nil
}
