// Package resolver caches the addresses of host names, and renews them in the background.
package resolver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"
)

// Package net does not tell a record's time to live, so lifetimes are fixed.
const (
	answerLifetime  = 10 * time.Second
	failureLifetime = 2 * time.Second
	lookupTimeout   = 15 * time.Second
	// patience is how long, from a lookup's start, callers wait for it rather than take a long-expired answer.
	patience = time.Second
	maxNames = 4096
)

// errBusy wraps ENOBUFS, by which callers know a shortage of our own.
var errBusy = fmt.Errorf("too many names are being resolved at once: %w", syscall.ENOBUFS)

// A Cache owns one goroutine for each name that is being resolved.
type Cache struct {
	resolver *net.Resolver
	now      func() time.Time
	ctx      context.Context
	cancel   context.CancelFunc
	lookups  sync.WaitGroup

	mutex   sync.Mutex
	entries map[string]*entry
}

type entry struct {
	addresses []netip.Addr
	err       error // set only when there are no addresses
	expires   time.Time
	asked     time.Time     // when the last lookup began
	pending   chan struct{} // closed when the lookup under way ends; nil if there is none
}

// New returns an empty cache in front of resolver; nil means the system's.
func New(resolver *net.Resolver) *Cache {
	ctx, cancel := context.WithCancel(context.Background())
	return &Cache{resolver: resolver, now: time.Now, ctx: ctx, cancel: cancel, entries: map[string]*entry{}}
}

// Lookup returns the host's addresses, which the caller must not change. A name in steady use never
// waits: it gets the last answer while the next is fetched.
func (c *Cache) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	e, err := c.entry(host)
	if err != nil {
		return nil, err
	}
	now := c.now()
	if now.Before(e.expires) {
		return e.addresses, e.err
	}
	if e.pending == nil {
		e.pending, e.asked = make(chan struct{}), now
		c.lookups.Go(func() { c.resolve(host, e) })
	}
	var settle <-chan time.Time
	if e.addresses != nil {
		left := patience - now.Sub(e.asked)
		if now.Sub(e.expires) < answerLifetime || left <= 0 {
			return e.addresses, nil
		}
		settle = time.After(left)
	}
	pending := e.pending
	c.mutex.Unlock()
	select {
	case <-pending:
	case <-settle:
	case <-ctx.Done():
		c.mutex.Lock()
		return nil, ctx.Err()
	}
	c.mutex.Lock()
	return e.addresses, e.err
}

// entry finds or adds the host's entry.
func (c *Cache) entry(host string) (*entry, error) {
	if c.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if e := c.entries[host]; e != nil {
		return e, nil
	}
	if len(c.entries) >= maxNames && !c.evict() {
		return nil, errBusy
	}
	e := new(entry)
	c.entries[host] = e
	return e, nil
}

// evict forgets an arbitrary name that is not being resolved.
func (c *Cache) evict() bool {
	for host, e := range c.entries {
		if e.pending == nil {
			delete(c.entries, host)
			return true
		}
	}
	return false
}

func (c *Cache) resolve(host string, e *entry) {
	ctx, cancel := context.WithTimeout(c.ctx, lookupTimeout)
	defer cancel()
	addresses, err := c.resolver.LookupNetIP(ctx, "ip", host)
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}

	c.mutex.Lock()
	defer c.mutex.Unlock()
	e.expires = c.now().Add(failureLifetime)
	if err == nil {
		e.addresses, e.err, e.expires = addresses, nil, c.now().Add(answerLifetime)
	} else if e.addresses == nil || isNotFound(err) { // Any other failure is an outage.
		e.addresses, e.err = nil, err
	}
	close(e.pending)
	e.pending = nil
}

func isNotFound(err error) bool {
	failure, ok := errors.AsType[*net.DNSError](err)
	return ok && failure.IsNotFound
}

// Close cancels the lookups under way and waits for them.
func (c *Cache) Close() {
	c.mutex.Lock()
	c.cancel()
	c.mutex.Unlock()
	c.lookups.Wait()
}
