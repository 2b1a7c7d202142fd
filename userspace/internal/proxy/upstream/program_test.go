package upstream

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

type socketOf struct {
	net.Conn
	pid int
}

func (s socketOf) PeerPID() int { return s.pid }

func TestOnlyAProcessNamedSoIsTakenForPHPFPM(t *testing.T) {
	name := filepath.Join(t.TempDir(), "php-fpm8.2")
	must.Succeed(t, os.Symlink(testhost.RequireProgram(t, "sh"), name))
	shell := exec.Command(name, "-c", "echo; read line")
	input, output := must.Get(shell.StdinPipe()), must.Get(shell.StdoutPipe())
	must.Succeed(t, shell.Start())
	defer shell.Wait() //nolint:errcheck // It fails at the end of its input.
	defer input.Close()
	must.Get(output.Read(make([]byte, 1))) // It has its name by now.

	var program listeningProgram
	for _, pid := range []int{os.Getpid(), shell.Process.Pid, shell.Process.Pid, 0, os.Getpid()} {
		if got := program.isPHPFPM(socketOf{pid: pid}); got != (pid == shell.Process.Pid) {
			t.Errorf("process %d: got %t", pid, got)
		}
	}
}
