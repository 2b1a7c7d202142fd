package upstream

import (
	"net/netip"
	"sync/atomic"
)

// An audience remembers whom a server has answered in this sweep and the one before. It is written
// twice a sweep at most, however many requests pass.
type audience struct {
	current, previous atomic.Pointer[hearing]
	host              atomic.Pointer[string] // of a request that was answered, however long ago
}

// A hearing is one sweep's answers.
type hearing struct {
	first   netip.Addr
	several bool
}

// partyOf takes a whole IPv6 /64 for one client, since one host can use all of it.
func partyOf(client netip.Addr) netip.Addr {
	if client.Is6() {
		return netip.PrefixFrom(client, 64).Masked().Addr()
	}
	return client
}

func (a *audience) add(client netip.Addr, host []byte) {
	switch heard := a.current.Load(); {
	case heard == nil:
		a.current.CompareAndSwap(nil, &hearing{first: partyOf(client)})
		a.host.Store(new(string(host)))
	case !heard.several && heard.first != partyOf(client):
		a.current.Store(&hearing{several: true})
	}
}

func (a *audience) age() { a.previous.Store(a.current.Swap(nil)) }

func (a *audience) isEmpty() bool { return a.current.Load() == nil && a.previous.Load() == nil }

// hasOtherThan reports whether another client has been answered lately.
func (a *audience) hasOtherThan(party netip.Addr) bool {
	other := func(heard *hearing) bool { return heard != nil && (heard.several || heard.first != party) }
	return other(a.current.Load()) || other(a.previous.Load())
}

// knownHost is empty until the server has answered.
func (a *audience) knownHost() string {
	if host := a.host.Load(); host != nil {
		return *host
	}
	return ""
}
