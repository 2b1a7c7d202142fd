package rpcwire

import (
	"sync/atomic"
	"time"
)

// An Account adds up the bytes that wait to be written for one sender, on any number of writers.
// A nil one counts nothing.
type Account struct {
	bytes atomic.Int64
	fell  chan struct{}
}

// NewAccount returns an empty account.
func NewAccount() *Account { return &Account{fell: make(chan struct{}, 1)} }

// Bytes returns how many are waiting.
func (a *Account) Bytes() int { return int(a.bytes.Load()) }

// Add notes that so many more bytes wait, or fewer if negative.
func (a *Account) Add(bytes int) {
	if a == nil {
		return
	}
	a.bytes.Add(int64(bytes))
	if bytes < 0 {
		select {
		case a.fell <- struct{}{}:
		default:
		}
	}
}

// WaitBelow waits until fewer bytes than the bound are left, and reports whether that was in time.
// One goroutine at a time may call it.
func (a *Account) WaitBelow(bound int, patience time.Duration, giveUp <-chan struct{}) bool {
	for late := time.After(patience); a.Bytes() >= bound; {
		select {
		case <-a.fell:
		case <-giveUp:
			return false
		case <-late:
			return false
		}
	}
	return true
}
