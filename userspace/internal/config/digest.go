package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

// Digest identifies the text of the main file and of all that it includes. It leaves the paths
// out, since one file can be named in many ways.
func (s Sources) Digest() string {
	included := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Files)), func(path string) bool { return path == s.Main })
	hash := sha256.New()
	for _, path := range append([]string{s.Main}, included...) {
		fmt.Fprintf(hash, "%d:%s", len(s.Files[path]), s.Files[path])
	}
	return hex.EncodeToString(hash.Sum(nil))
}
