// Package stack grows a goroutine's stack ahead of need.
package stack

import "runtime"

// Reserve makes room for a Room. Go grows a stack by doubling and rewrites every frame each time, so
// one step with few frames costs far less than several with many.
//
//go:noinline
func Reserve[Room any]() {
	var room Room
	runtime.KeepAlive(&room)
}
