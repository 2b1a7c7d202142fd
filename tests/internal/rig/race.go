//go:build race

package rig

// Under the race detector the appliance runs under it too, less the pause at every command's exit.
var environment = []string{"CGO_ENABLED=1", "GOFLAGS=-race", "GORACE=atexit_sleep_ms=0"}
