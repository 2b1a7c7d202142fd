package rpc

import (
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

// Limits bound one connection. A field that is not positive takes its default.
type Limits struct {
	// MaxMessage is the largest payload in either direction: a body, and 4 bytes for a call's timeout.
	// Sending more fails that call with CodeExhausted, and receiving more ends the connection. The
	// default is 4 MiB, and the most is 16 MiB.
	MaxMessage int
	// MaxCalls bounds the calls in flight. Beyond it a client waits, and a server answers
	// CodeExhausted. The default is 256.
	MaxCalls int
	// FrameTimeout ends a connection whose peer sends no whole frame, or takes nothing, for this long.
	// Pings keep a live peer within it. The default is 30 seconds.
	FrameTimeout time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxMessage:   min(positiveOr(l.MaxMessage, 4<<20), rpcwire.MaxPayload),
		MaxCalls:     positiveOr(l.MaxCalls, 256),
		FrameTimeout: positiveOr(l.FrameTimeout, 30*time.Second),
	}
}

// pingInterval suits our own timeout, and Elio's of 30 seconds.
func (l Limits) pingInterval() time.Duration {
	return min(max(l.FrameTimeout/3, time.Millisecond), 10*time.Second)
}

func positiveOr[T int | time.Duration](value, standard T) T {
	if value > 0 {
		return value
	}
	return standard
}
