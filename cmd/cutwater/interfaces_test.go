package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
)

func TestAttachAndDetachWithNoDaemon(t *testing.T) {
	server, dir, pins := testhost.NewNetwork(t).Server, t.TempDir(), testhost.PinDir(t)
	file := filepath.Join(dir, "cutwater.yaml")
	if err := os.WriteFile(file, []byte("interfaces: [{name: lab0, mode: generic}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		arguments []string
		output    string
		attached  bool
	}{
		{[]string{"attach", testhost.NIC}, "^attached to lab0 in native mode", true},
		{[]string{"ban", testhost.Client4.String()}, "^banned .*\n$", true},
		{[]string{"stats"}, "INTERFACE.*\nlab0 (?s:.*)MAP", true},
		{[]string{"detach", testhost.NIC}, "^detached from lab0", false},
		{[]string{"attach", testhost.NIC, "-c", file}, "^attached to lab0 in generic mode", true},
		{[]string{"detach", "--all", "--state-dir", "/dev/null/unusable"}, "^detached", false},
	} {
		command := server.Command(t.Context(), "/proc/self/exe", step.arguments...)
		command.Args[0] = "cutwater"
		command.Env = []string{"CUTWATER_RUN_DIR=" + dir, "CUTWATER_STATE_DIR=" + dir, "CUTWATER_PIN_DIR=" + pins, "GORACE=atexit_sleep_ms=0"}
		if output, err := command.CombinedOutput(); err != nil || !regexp.MustCompile(step.output).Match(output) {
			t.Fatalf("%q: got %v and %q, want %q", step.arguments, err, output, step.output)
		}
		link, err := server.Netlink.LinkByName(testhost.NIC)
		if err != nil {
			t.Fatal(err)
		}
		if xdp := link.Attrs().Xdp; (xdp != nil && xdp.Attached) != step.attached {
			t.Fatalf("after %q the kernel reports %+v", step.arguments, xdp)
		}
	}
}
