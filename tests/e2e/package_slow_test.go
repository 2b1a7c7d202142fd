//go:build slow

package e2e_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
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
	finish(t, "make", "-C", clone, "package")
	built := func(t *testing.T, architecture, suffix string) string {
		t.Helper()
		found, _ := filepath.Glob(clone + "/dist/cutwater_[0-9]*_" + architecture + suffix)
		if len(found) != 1 {
			t.Fatalf("want one %s%s, got %q", architecture, suffix, found)
		}
		return found[0]
	}
	doesTheMainJob := func(t *testing.T, binary string) {
		t.Helper()
		self, err := os.Executable()
		must.Succeed(t, err)
		const story = "TestAbusiveClientIsLimitedThenDroppedInXDP"
		output := finish(t, "env", "-C", "/", "CUTWATER_BINARY="+binary, self, "-test.v", "-test.run", "^"+story+"$")
		wantText(t, output, "--- PASS: "+story+"/IPv4", "--- PASS: "+story+"/IPv6")
	}
	unpack := func(t *testing.T, architecture string) string {
		t.Helper()
		tree := rig.TempDir(t)
		finish(t, "tar", "-C", tree, "--strip-components=1", "-xf", built(t, architecture, ".tar.gz"))
		return tree
	}

	for architecture, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		t.Run("the files for "+architecture, func(t *testing.T) {
			deb, root := built(t, architecture, ".deb"), rig.TempDir(t)
			wantText(t, finish(t, "dpkg-deb", "--field", deb, "Architecture"), architecture)
			finish(t, "dpkg-deb", "--extract", deb, root)
			finish(t, "cmp", root+"/usr/bin/cutwater", unpack(t, architecture)+"/bin/cutwater")
			binary, err := elf.Open(root + "/usr/bin/cutwater")
			must.Succeed(t, err)
			defer binary.Close()
			if binary.Machine != want {
				t.Errorf("the binary is for %v", binary.Machine)
			}
		})
	}
	t.Run("make install", func(t *testing.T) {
		root := rig.TempDir(t)
		finish(t, "make", "-C", clone, "install", "DESTDIR="+root)
		doesTheMainJob(t, root+"/usr/local/bin/cutwater")
	})
	t.Run("the tarball", func(t *testing.T) {
		root := rig.TempDir(t)
		finish(t, "env", "DESTDIR="+root, unpack(t, runtime.GOARCH)+"/install")
		doesTheMainJob(t, root+"/usr/local/bin/cutwater")
	})
	t.Run("the deb under systemd", func(t *testing.T) {
		rig.Program(t, "qemu-system-x86_64")
		rig.Program(t, "logrotate")
		certificate := rig.NewCertificate(t)
		t.Log(finish(t, "env", "VM_TIMEOUT=840", inCheckout(t, "scripts/vm-run"), inCheckout(t, "tests/e2e/testdata/under-systemd"),
			built(t, runtime.GOARCH, ".deb"), certificate.CertFile, certificate.KeyFile))
	})
}
