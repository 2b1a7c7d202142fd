package supervisor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestAccessLogIsPrivateAndAppendedTo(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for _, text := range []string{"a", "b"} {
		file, err := openAccessLog(config.AccessLog{Path: path})
		if err != nil {
			t.Fatal(err)
		}
		_, _ = file.WriteString(text)
		file.Close()
	}
	if text, err := os.ReadFile(path); string(text) != "ab" {
		t.Fatalf("got %q, %v", text, err)
	}
	if info, _ := os.Stat(path); info.Mode()&^0o640 != 0 {
		t.Errorf("the mode is %v", info.Mode())
	}
}

func TestAccessLogOpensOnAFIFOWithNoReader(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := unix.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := openAccessLog(config.AccessLog{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	file.Close()
}

func TestAccessLogErrorNamesTheLineAndTheRemedy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "log")
	_, err := openAccessLog(config.AccessLog{Position: config.Position{File: "c.yaml", Line: 7}, Path: path})
	for _, part := range []string{"c.yaml:7: ", path, "create its directory"} {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want %q in %v", part, err)
		}
	}
}
