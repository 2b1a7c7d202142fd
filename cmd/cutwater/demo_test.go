package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cutwater/cutwater/internal/testhost"
)

// demoCommand prepares `cutwater demo`, and fails the test if it leaves a file or a process.
func demoCommand(t *testing.T, privileged bool) *exec.Cmd {
	temporary := t.TempDir()
	command := exec.CommandContext(t.Context(), "/proc/self/exe", "demo")
	command.Args[0] = "cutwater"
	command.Env = []string{"TMPDIR=" + temporary, "GORACE=atexit_sleep_ms=0"}
	if privileged {
		testhost.NewHost(t) // skips where namespaces are forbidden
	} else if os.Geteuid() == 0 {
		const nobody = 65534
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if os.Chmod(filepath.Dir(temporary), 0o755) != nil || os.Chown(temporary, nobody, nobody) != nil {
			t.Fatalf("cannot hand %s to another user", temporary)
		}
	}
	t.Cleanup(func() {
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("the demo left %v", left)
		}
		processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, process := range processes {
			if line, _ := os.ReadFile(process); bytes.Contains(line, []byte(temporary)) {
				t.Errorf("the demo left %q running", line)
			}
		}
	})
	return command
}

func TestDemoTellsItsStory(t *testing.T) {
	for privileged, phrases := range map[bool][]string{
		true:  {"edge0      native", "200 429", "origin limit", "XDP dropped"},
		false: {"need root", "200 429", "origin limit", "at accept"},
	} {
		t.Run(fmt.Sprint("root=", privileged), func(t *testing.T) {
			output, err := demoCommand(t, privileged).CombinedOutput()
			for _, phrase := range phrases {
				if err != nil || !strings.Contains(string(output), phrase) {
					t.Fatalf("got %v, want %q in:\n%s", err, phrase, output)
				}
			}
		})
	}
}

func TestInterruptedDemoCleansUp(t *testing.T) {
	command := demoCommand(t, true)
	var stderr strings.Builder
	command.Stderr = &stderr
	narration, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(narration); lines.Scan(); {
		if strings.Contains(lines.Text(), "asks for a page") {
			_ = command.Process.Signal(os.Interrupt) // a failure shows as a demo that succeeds
		}
	}
	if err := command.Wait(); err == nil || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("got %v and %q", err, stderr.String())
	}
}
