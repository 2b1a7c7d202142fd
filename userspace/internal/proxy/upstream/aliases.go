package upstream

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// maxAliases is how many names of one server have pools at a time.
	maxAliases = 256
	// Once all those names have maxAliasedIdle idle connections, each keeps only leastAliasedIdle for each worker.
	maxAliasedIdle   = 4096
	leastAliasedIdle = 4
	maxNameLength    = 253
)

// An aliasSet belongs to a server whose TLS name follows the request. Each name gets an alias: a server
// with the same address, and with connections and TLS sessions of its own.
type aliasSet struct {
	idle   atomic.Int64           // HTTP/1.1 connections, of all the aliases
	proven atomic.Pointer[server] // an alias that was among the last to be answered

	mu     sync.RWMutex
	byName map[string]*server
}

// askedBy returns the server that a call connects to.
func (s *server) askedBy(call *Call) *server {
	if s.aliases == nil || call.Steering == nil {
		return s
	}
	return s.alias(call.Steering.Host)
}

// base returns the server that s is an alias of, or else s.
func (s *server) base() *server {
	if s.aliasOf != nil {
		return s.aliasOf
	}
	return s
}

// alias returns s itself for a name that no certificate could hold.
func (s *server) alias(name []byte) *server {
	set := s.aliases
	set.mu.RLock()
	known := set.byName[string(name)]
	set.mu.RUnlock()
	switch {
	case known != nil:
		return known
	case !isHostName(name):
		return s
	}
	added, evicted := s.addAlias(string(name))
	if evicted != nil {
		evicted.retire()
	}
	return added
}

func isHostName(name []byte) bool {
	return len(name) > 0 && len(name) <= maxNameLength && len(bytes.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")) == 0
}

// addAlias makes room by the name that has gone unanswered for longest, so names that never work only displace each other.
func (s *server) addAlias(name string) (added, evicted *server) {
	set := s.aliases
	set.mu.Lock()
	defer set.mu.Unlock()
	if known := set.byName[name]; known != nil {
		return known, nil
	}
	added = s.newAlias(name)
	if s.retired.Load() {
		added.retired.Store(true)
		return added, nil
	}
	if len(set.byName) == maxAliases {
		evicted = slices.MinFunc(slices.Collect(maps.Values(set.byName)), func(a, b *server) int {
			return cmp.Compare(a.lastAnswer.Load(), b.lastAnswer.Load())
		})
		delete(set.byName, evicted.serverName)
	}
	set.byName[name] = added
	return added, evicted
}

func (s *server) newAlias(name string) *server {
	alias := &server{identity: s.identity, pools: s.pools, named: s.named, tls: s.tls.Clone(), aliasOf: s}
	alias.serverName, alias.tls.ServerName = name, name
	alias.tls.ClientSessionCache = tls.NewLRUClientSessionCache(sessionsKept)
	return alias
}

// all returns nothing for a nil set.
func (set *aliasSet) all() []*server {
	if set == nil {
		return nil
	}
	set.mu.RLock()
	defer set.mu.RUnlock()
	return slices.Collect(maps.Values(set.byName))
}

// takeAll empties the set, which may be nil.
func (set *aliasSet) takeAll() []*server {
	if set == nil {
		return nil
	}
	set.mu.Lock()
	defer set.mu.Unlock()
	defer clear(set.byName)
	return slices.Collect(maps.Values(set.byName))
}

// noteAnswer writes once a sweep at most.
func (s *server) noteAnswer() {
	if s.aliasOf == nil {
		return
	}
	if now := s.aliasOf.sweeps.Load() + 1; s.lastAnswer.Load() != now {
		s.lastAnswer.Store(now)
		s.aliasOf.aliases.proven.Store(s)
	}
}

// countIdle changes the number of idle connections that an alias shares with the others, and returns it.
func (s *server) countIdle(change int64) int64 {
	if s.aliasOf == nil {
		return 0
	}
	return s.aliasOf.aliases.idle.Add(change)
}

// probedAs returns the server that a probe with this Host connects to.
func (s *server) probedAs(host string) *server {
	if s.aliases == nil || host == "" {
		return s
	}
	return s.newAlias(strings.ToLower((&url.URL{Host: host}).Hostname()))
}

// proven returns the server under a name that it is known to answer to, if there is one.
func (s *server) proven() *server {
	if s.aliases == nil {
		return s
	}
	return cmp.Or(s.aliases.proven.Load(), s)
}

// mayBeNamesFault reports whether the name that a client chose can explain a failure. Servers turn a
// name down with a wrong certificate, an alert or by hanging up, but not with silence.
func (s *server) mayBeNamesFault(err error) bool {
	if s.aliases == nil {
		return false
	}
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return false
	}
	alert, _ := errors.AsType[*net.OpError](err) // under TLS 1.3 one may follow the handshake
	return errors.Is(err, errHandshake) || alert != nil && alert.Op == "remote error"
}
