package acme

import (
	"maps"
	"strings"
	"sync"
	"time"
)

// A rate is a token bucket, as Let's Encrypt has them. Its state is the time at which it is full again.
type rate struct {
	burst  time.Duration
	refill time.Duration
}

var (
	// Renewals are exempt from orderRate.
	orderRate   = rate{300, 36 * time.Second}
	accountRate = rate{10, 18 * time.Minute}
)

func (r rate) allowedAt(full time.Time) time.Time  { return full.Add(-(r.burst - 1) * r.refill) }
func (r rate) spend(full, now time.Time) time.Time { return later(full, now).Add(r.refill) }

// The scopes of a hold, besides a domain's name, which covers the first certificates under it.
const (
	everyRequest = "*"
	everyHint    = "?"
)

// A hold is a wait that several hosts share.
type hold struct {
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
}

func longer(a, b hold) hold {
	if b.Until.After(a.Until) {
		return b
	}
	return a
}

type entries struct {
	// Accounts maps the thumbprint of a key to the URL of its account.
	Accounts     map[string]string `json:"accounts,omitzero"`
	Holds        map[string]hold   `json:"holds,omitzero"`
	OrdersFull   time.Time         `json:"orders_full,omitzero"`
	AccountsFull time.Time         `json:"accounts_full,omitzero"`
}

// A ledger is what the hosts of one issuer share. Its accounts are paced as one, so a new address dodges no wait.
type ledger struct {
	store *store
	file  string

	changing sync.Mutex // held while the file is read or written, which mu never is
	loaded   bool

	mu      sync.Mutex
	entries entries
}

func (l *ledger) load() error {
	l.changing.Lock()
	defer l.changing.Unlock()
	if l.loaded {
		return nil
	}
	stored, err := loadRecord[entries](l.store, l.file)
	if err != nil {
		return err
	}
	stored.bound(wallClock())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries, l.loaded = stored, true
	return nil
}

// bound undoes what a clock that ran ahead has stored, and drops the holds that are over.
func (e *entries) bound(now time.Time) {
	const refilled = 3 * time.Hour
	e.OrdersFull, e.AccountsFull = earlier(e.OrdersFull, now.Add(refilled)), earlier(e.AccountsFull, now.Add(refilled))
	holds, accounts := map[string]hold{}, map[string]string{}
	for scope, h := range e.Holds {
		if h.Until.After(now) {
			holds[scope] = hold{earlier(h.Since, now), earlier(h.Until, now.Add(longestWait)), h.Reason}
		}
	}
	maps.Copy(accounts, e.Accounts)
	e.Holds, e.Accounts = holds, accounts
}

// change edits the entries, and stores them unless the edit fails.
func (l *ledger) change(edit func(e *entries, now time.Time) error) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	l.mu.Lock()
	now := wallClock()
	l.entries.bound(now)
	err := edit(&l.entries, now)
	encoded := encodeRecord(l.entries)
	l.mu.Unlock()
	if err == nil {
		l.store.write(files{l.file: encoded})
	}
	return err
}

func (l *ledger) record(edit func(e *entries, now time.Time)) {
	_ = l.change(func(e *entries, now time.Time) error { edit(e, now); return nil })
}

func (l *ledger) impose(scope string, until time.Time, reason string) {
	l.record(func(e *entries, now time.Time) {
		e.Holds[scope] = hold{now, later(until, e.Holds[scope].Until), reason}
	})
}

// lift ends the holds that a success has proved to be over.
func (l *ledger) lift(begun time.Time) {
	if h := l.holdOn(everyRequest); h.Until.After(begun) && h.Since.Before(begun) {
		l.record(func(e *entries, _ time.Time) { delete(e.Holds, everyRequest) })
	}
}

func (l *ledger) holdOn(scopes ...string) (longest hold) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, scope := range scopes {
		longest = longer(longest, l.entries.Holds[scope])
	}
	return longest
}

// holdOnOrder returns the longest of the shared waits that an order is under.
func (l *ledger) holdOnOrder(host string, renewal bool) hold {
	if renewal {
		return l.holdOn(everyRequest)
	}
	imposed := l.holdOn(append(domainsOf(host), everyRequest)...)
	if imposed.Until.After(wallClock()) {
		return imposed
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries.orderPace()
}

func (e *entries) orderPace() hold {
	return hold{Until: orderRate.allowedAt(e.OrdersFull), Reason: "after 300 new orders, one is placed every 36 seconds"}
}

func (e *entries) accountPace() hold {
	return hold{Until: accountRate.allowedAt(e.AccountsFull), Reason: "after 10 new accounts, one is opened every 18 minutes"}
}

func (l *ledger) accountURL(thumbprint string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries.Accounts[thumbprint]
}

// domainsOf lists a host and each domain above it.
func domainsOf(host string) (domains []string) {
	for more := true; more; _, host, more = strings.Cut(host, ".") {
		domains = append(domains, host)
	}
	return domains
}

// A heldError ends an attempt that met a shared wait on its way. It is no failure of that host.
type heldError struct{ hold }

func (e heldError) Error() string { return e.Reason }
