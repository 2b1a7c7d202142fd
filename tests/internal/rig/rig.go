// Package rig runs the built appliance, its peers and its clients for the
// end-to-end tests and the benchmark. Whatever it starts ends with the test.
package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cutwater/cutwater/internal/must"
)

// T is the part of testing.TB that the rig needs, and that the benchmark supplies too.
type T interface {
	Helper()
	Cleanup(func())
	Context() context.Context
	Failed() bool
	Logf(format string, arguments ...any)
	Errorf(format string, arguments ...any)
	Fatalf(format string, arguments ...any)
}

// Patience bounds every wait for something that should happen. It is long
// because it matters only when a test fails or the machine is overloaded.
const Patience = must.Patience

// Binary is the path of cutwater, from Prepare on.
var Binary string

// Prepare builds cutwater, or copies the one that CUTWATER_BINARY names, to
// where any user can run it. The caller calls remove when done.
func Prepare() (remove func(), err error) {
	dir, err := publicDir()
	if err != nil {
		return nil, err
	}
	remove = func() { os.RemoveAll(dir) }
	Binary = filepath.Join(dir, "cutwater")
	if output, err := install(Binary); err != nil {
		remove()
		return nil, fmt.Errorf("prepare the binary: %w\n%s", err, output)
	}
	return remove, os.Chmod(Binary, 0o755)
}

func install(path string) (output []byte, err error) {
	if given := os.Getenv("CUTWATER_BINARY"); given != "" {
		return exec.Command("cp", "--", given, path).CombinedOutput()
	}
	// The product's own go.mod, not this module's, chooses its dependencies.
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/cutwater/cutwater").CombinedOutput()
	if err != nil {
		return root, err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/cutwater")
	build.Dir = strings.TrimSpace(string(root))
	build.Env = append(os.Environ(), environment...)
	return build.CombinedOutput()
}

// TempDir returns a directory that ends with the test. Unlike testing's, other
// users can enter it, and its path is short enough for a Unix socket.
func TempDir(t T) string {
	t.Helper()
	dir, err := publicDir()
	must.Succeed(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func publicDir() (string, error) {
	dir, err := os.MkdirTemp("", "cutwater-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}

// WriteFile writes a file that any user can read, and returns its path.
func WriteFile(t T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must.Succeed(t, os.WriteFile(path, []byte(text), 0o644))
	must.Succeed(t, os.Chmod(path, 0o644))
	return path
}
