package e2e_test

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

func inCheckout(t *testing.T, path string) string {
	t.Helper()
	absolute, err := filepath.Abs(filepath.Join("../..", path))
	must.Succeed(t, err)
	return absolute
}

// succeeded returns the standard output of a program that must have exited 0.
func succeeded(t *testing.T, result rig.Result) string {
	t.Helper()
	if result.Status != 0 {
		t.Fatal(result)
	}
	return result.Stdout
}

// makeInto runs a target of the Makefile on the binary under test, with root for DESTDIR.
func makeInto(t *testing.T, root string, arguments ...string) rig.Result {
	t.Helper()
	commandLine := []string{rig.Program(t, "make"), "-C", inCheckout(t, "."), "--old-file=build", "BINARY=" + rig.Binary, "DESTDIR=" + root}
	return rig.Loopback(t).Run(append(commandLine, arguments...)...)
}

func installedRoot(t *testing.T, arguments ...string) string {
	t.Helper()
	root := rig.TempDir(t)
	succeeded(t, makeInto(t, root, append(arguments, "install")...))
	return root
}

func TestInstallAndUninstallKeepTheConfiguration(t *testing.T) {
	t.Parallel()
	root := installedRoot(t)
	configuration := rig.WriteFile(t, root+"/etc/cutwater", "cutwater.yaml", "# mine\n")
	succeeded(t, makeInto(t, root, "install"))
	succeeded(t, makeInto(t, root, "uninstall"))

	if text, _ := os.ReadFile(configuration); string(text) != "# mine\n" {
		t.Errorf("the configuration is now %q", text)
	}
	var left []string
	must.Succeed(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			left = append(left, path)
		}
		return err
	}))
	if want := []string{"etc/cutwater/cutwater.yaml", "etc/logrotate.d/cutwater"}; !slices.Equal(left, want) {
		t.Errorf("uninstall left %q, want %q", left, want)
	}
}

func TestInstalledConfigurationPointsToTheInstalledSchema(t *testing.T) {
	t.Parallel()
	root := installedRoot(t, "PREFIX=/opt/edge")
	configuration, err := os.ReadFile(root + "/etc/cutwater/cutwater.yaml")
	must.Succeed(t, err)
	first, _, _ := strings.Cut(string(configuration), "\n")
	schema, err := os.ReadFile(root + strings.TrimPrefix(first, "# yaml-language-server: $schema="))
	must.Succeed(t, err)
	if string(schema) != succeeded(t, rig.Loopback(t).Run(rig.Binary, "schema")) {
		t.Errorf("%q does not lead to this binary's schema", first)
	}
}

func TestInstallRefusesAPrefixThatWouldBreakTheUnit(t *testing.T) {
	t.Parallel()
	for _, prefix := range []string{"relative", "/opt/two words", "/opt/%n"} {
		wantFailure(t, makeInto(t, rig.TempDir(t), "install", "PREFIX="+prefix), 2, "PREFIX must be")
	}
}

func TestInstalledUnitsPassSystemdsCheck(t *testing.T) {
	t.Parallel()
	// The check wants the binary where the unit names it, so DESTDIR is the root only for /etc.
	root := rig.TempDir(t)
	prefix := rig.TempDir(t) + "/prefix"
	succeeded(t, makeInto(t, root, "install", "PREFIX="+prefix))
	must.Succeed(t, os.Symlink(root+prefix, prefix))

	rig.Program(t, "man")
	result := rig.Loopback(t).Run("env", "MANPATH="+prefix+"/share/man",
		rig.Program(t, "systemd-analyze"), "verify", prefix+"/lib/systemd/system/cutwater.service", prefix+"/lib/systemd/system/cutwater-early.service")
	// A misspelled setting is only a warning.
	if result.Status != 0 || strings.Contains(result.Stderr, "cutwater") {
		t.Error(result)
	}
}

func TestShippedConfigurationDoesNothingUntilItsExamplesAreEnabled(t *testing.T) {
	t.Parallel()
	shipped, err := os.ReadFile(inCheckout(t, "packaging/cutwater.yaml"))
	must.Succeed(t, err)
	appliance := rig.Loopback(t).AsOrdinaryUser().Cutwater("%s", shipped)
	if status := appliance.Status(); len(status.Listeners)+len(status.Interfaces) > 0 {
		t.Errorf("as shipped: %+v", status)
	}

	examples := regexp.MustCompile(`(?m)^#([a-z]|  [-a-z]|    )`).ReplaceAll(shipped, []byte("$1"))
	wantText(t, string(examples), "\nlisteners:")
	appliance.Configure("%s", examples)
	appliance.Do("check", "-c", appliance.ConfigFile)
}

func TestManualPageRendersEveryCommand(t *testing.T) {
	t.Parallel()
	machine, path := rig.Loopback(t), installedRoot(t)+"/usr/local/share/man/man8/cutwater.8"
	page := machine.Run("env", "LC_ALL=C", "MANWIDTH=300", rig.Program(t, "man"), "--warnings", "--local-file", path)
	if page.Status != 0 || page.Stderr != "" {
		t.Fatal(page)
	}
	_, commands, _ := strings.Cut(succeeded(t, machine.Run(rig.Binary, "--help")), "COMMANDS:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	wantText(t, commands, "unban")
	for line := range strings.Lines(commands) {
		name, usage, _ := strings.Cut(strings.TrimSpace(line), " ")
		wantText(t, page.Stdout, " "+name, strings.TrimSpace(usage))
	}
	wantText(t, page.Stdout, "--config FILE", "parse FILE")
}

func TestSystemdHearsOfEachChangeOfState(t *testing.T) {
	t.Parallel()
	path, address := rig.TempDir(t)+"/notify", rig.FreeAddress()
	systemd, err := net.ListenPacket("unixgram", path)
	must.Succeed(t, err)
	defer systemd.Close()
	hears := func(states ...string) {
		t.Helper()
		for _, state := range states {
			message := make([]byte, 256)
			must.Succeed(t, systemd.SetReadDeadline(time.Now().Add(rig.Patience)))
			length, _, err := systemd.ReadFrom(message)
			if first, _, _ := strings.Cut(string(message[:length]), "\n"); first != state {
				t.Fatalf("heard %q, %v, want %s", message[:length], err, state)
			}
		}
	}
	const greeting = `listeners: [{address: "%s", routes: [{respond: {status: 200, body: hello}}]}]`
	appliance := rig.Loopback(t).Under("env", "NOTIFY_SOCKET="+path).Cutwater(greeting, address)
	hears("READY=1")
	if os.Geteuid() == 0 { // nobody else can look into the engine
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", appliance.Status().Engine.PID))
		if err != nil || strings.Contains(string(environment), "NOTIFY_SOCKET") {
			t.Errorf("the engine's environment is %q, %v", environment, err)
		}
	}

	appliance.Configure("nonsense: 1")
	wantFailure(t, appliance.Try("reload"), 2, "nonsense")
	hears("RELOADING=1", "READY=1")

	appliance.Configure(greeting, address)
	appliance.Do("upgrade")
	hears("READY=1")
	appliance.Do("reload")
	hears("RELOADING=1", "READY=1")

	appliance.Daemon.Stop(syscall.SIGTERM)
	hears("STOPPING=1")
}
