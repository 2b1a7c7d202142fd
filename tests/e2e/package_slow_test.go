//go:build slow

package e2e_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The packages come from a clone, so they hold what is committed and nothing else.
func TestSlowPackagesFromAFreshClone(t *testing.T) {
	machine, clone := rig.Loopback(t), rig.TempDir(t)
	finish := func(t *testing.T, commandLine ...string) string {
		t.Helper()
		return succeeded(t, rig.Loopback(t).Start(commandLine...).WaitFor(15*time.Minute))
	}
	succeeded(t, machine.Run("git", "clone", "--quiet", inCheckout(t, "."), clone))
	finish(t, "make", "-C", clone, "package", "ARCHITECTURES="+runtime.GOARCH)
	built := func(t *testing.T, suffix string) string {
		t.Helper()
		found, _ := filepath.Glob(clone + "/dist/cutwater_[0-9]*_" + runtime.GOARCH + suffix)
		if len(found) != 1 {
			t.Fatalf("want one %s, got %q", suffix, found)
		}
		return found[0]
	}
	doesTheMainJob := func(t *testing.T, binary string) {
		t.Helper()
		self, err := os.Executable()
		rig.Must(t, err)
		const story = "TestAbusiveClientIsLimitedThenDroppedInXDP"
		output := finish(t, "env", "-C", "/", "CUTWATER_BINARY="+binary, self, "-test.v", "-test.run", "^"+story+"$")
		wantText(t, output, "--- PASS: "+story+"/IPv4", "--- PASS: "+story+"/IPv6")
	}

	t.Run("make install", func(t *testing.T) {
		root := rig.TempDir(t)
		finish(t, "make", "-C", clone, "install", "DESTDIR="+root)
		doesTheMainJob(t, root+"/usr/local/bin/cutwater")
	})
	t.Run("the tarball", func(t *testing.T) {
		unpacked, root := rig.TempDir(t), rig.TempDir(t)
		finish(t, "tar", "-C", unpacked, "--strip-components=1", "-xf", built(t, ".tar.gz"))
		finish(t, "env", "DESTDIR="+root, unpacked+"/install")
		doesTheMainJob(t, root+"/usr/local/bin/cutwater")
	})
	t.Run("the deb under systemd", func(t *testing.T) {
		rig.Program(t, "qemu-system-x86_64")
		rig.Program(t, "logrotate")
		certificate := rig.NewCertificate(t)
		t.Log(finish(t, "env", "VM_TIMEOUT=840", inCheckout(t, "scripts/vm-run"), inCheckout(t, "tests/e2e/testdata/under-systemd"),
			built(t, ".deb"), certificate.CertFile, certificate.KeyFile))
	})
}
