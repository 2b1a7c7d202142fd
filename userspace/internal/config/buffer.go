package config

import "slices"

// Buffering says what a route holds between a client and a server.
type Buffering int

// The values of the key "buffer".
const (
	BufferAuto Buffering = iota
	BufferAll
	BufferNone
)

func parseBuffering(text string) (Buffering, error) {
	names := []string{BufferAuto: "auto", BufferAll: "all", BufferNone: "none"}
	name, err := oneOf(names...)(text)
	return Buffering(slices.Index(names, name)), err
}
