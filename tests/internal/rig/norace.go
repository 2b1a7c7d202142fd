//go:build !race

package rig

// environment is added for the build and for every program.
var environment = []string{"CGO_ENABLED=0"}
