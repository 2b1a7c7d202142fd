package buffer

import "sync/atomic"

var scarce atomic.Bool

// Scarce reports whether the process is short of memory. Whoever reads ahead, or lets a peer send
// ahead, then does less of it. Asking costs one load of a word that seldom changes.
func Scarce() bool { return scarce.Load() }

// SetScarce is for the process's one budget to call.
func SetScarce(short bool) { scarce.Store(short) }
