package examples_test

import (
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/userspace"
)

func TestEveryExamplePassesCheckWithNoWarning(t *testing.T) {
	files, err := filepath.Glob("*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no example: %v", err)
	}
	for _, file := range files {
		if result, err := userspace.Check(file, ""); err != nil || len(result.Warnings) > 0 {
			t.Errorf("%s: errors: %v; warnings: %v", file, err, result.Warnings)
		}
	}
}
