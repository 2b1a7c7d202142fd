//go:build race

package rig

// Under the race detector, the appliance runs under it too.
var buildSettings = []string{"CGO_ENABLED=1", "GOFLAGS=-race"}
