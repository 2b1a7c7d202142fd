package e2e_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// terminal is a program on a pty of a private tmux server, which keeps its screen.
type terminal struct {
	t      *testing.T
	socket string
}

func openTerminal(t *testing.T, commandLine ...string) terminal {
	t.Helper()
	dir := rig.TempDir(t)
	term := terminal{t, filepath.Join(dir, "tmux")}
	settings := rig.WriteFile(t, dir, "tmux.conf", "set -g status off\n")
	rig.Loopback(t).Start(rig.Program(t, "tmux"), "-D", "-u", "-S", term.socket, "-f", settings)
	must.Eventually(t, "tmux to listen", func() bool { return term.try("list-sessions").Status == 0 })
	term.do(append([]string{"new-session", "-d", "-x", "80", "-y", "24", "-c", dir}, commandLine...)...)
	return term
}

func (term terminal) try(arguments ...string) rig.Result {
	return rig.Loopback(term.t).Run(append([]string{"tmux", "-N", "-u", "-S", term.socket}, arguments...)...)
}

func (term terminal) do(arguments ...string) string {
	term.t.Helper()
	result := term.try(arguments...)
	if result.Status != 0 {
		term.t.Fatalf("%v", result)
	}
	return result.Stdout
}

// press takes text, and names of keys such as Tab.
func (term terminal) press(keys ...string) { term.do(append([]string{"send-keys", "--"}, keys...)...) }

func (term terminal) resize(width, height int) {
	term.do("resize-window", "-x", fmt.Sprint(width), "-y", fmt.Sprint(height))
}

// await returns the screen once it has all of these parts.
func (term terminal) await(parts ...string) (screen string) {
	term.t.Helper()
	defer func() {
		if term.t.Failed() {
			term.t.Logf("the screen:\n%s", screen)
		}
	}()
	must.Eventually(term.t, fmt.Sprintf("%q on the screen", parts), func() bool {
		screen = term.do("capture-pane", "-p")
		for _, part := range parts {
			if !strings.Contains(screen, part) {
				return false
			}
		}
		return true
	})
	return screen
}

// startOnMutePty runs a program in the foreground of a pty that answers no query. It returns the far end.
func startOnMutePty(t *testing.T, commandLine ...string) (*os.File, *exec.Cmd) {
	t.Helper()
	far, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must.Succeed(t, err)
	t.Cleanup(func() { far.Close() })
	must.Succeed(t, unix.IoctlSetPointerInt(int(far.Fd()), unix.TIOCSPTLCK, 0))
	must.Succeed(t, unix.IoctlSetWinsize(int(far.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	number, err := unix.IoctlGetUint32(int(far.Fd()), unix.TIOCGPTN)
	must.Succeed(t, err)
	near, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must.Succeed(t, err)
	defer near.Close()

	command := exec.Command("timeout", append([]string{"--foreground", "--signal=KILL", fmt.Sprint(rig.Patience.Seconds())}, commandLine...)...)
	command.Env = []string{"TERM=xterm-256color", "PATH=" + os.Getenv("PATH")}
	command.Stdin, command.Stdout, command.Stderr = near, near, near
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must.Succeed(t, command.Start())
	return far, command
}

func TestOtherCommandsAskTheTerminalNothingAndLeaveItsInputAlone(t *testing.T) {
	t.Parallel()
	far, command := startOnMutePty(t, "sh", "-c", `"$0" version && read -r line && echo "read $line"`, rig.Binary)
	_, err := far.WriteString("typed ahead\n")
	must.Succeed(t, err)
	output, _ := io.ReadAll(far) // a pty ends with EIO
	must.Succeed(t, command.Wait())
	if wantText(t, string(output), "cutwater ", "read typed ahead"); strings.Contains(string(output), "\x1b") {
		t.Errorf("version wrote an escape sequence: %q", output)
	}
}
