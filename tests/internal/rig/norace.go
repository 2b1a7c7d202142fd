//go:build !race

package rig

var buildSettings = []string{"CGO_ENABLED=0"}
