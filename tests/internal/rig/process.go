package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/cutwater/cutwater/internal/must"
)

// Nobody is the id of the user and group that own nothing.
const Nobody = 65534

// Process is a running program. When the test ends it is killed with all its
// descendants, and if the test failed its output is shown.
type Process struct {
	PID int

	t       T
	command *exec.Cmd
	ended   chan struct{}
	// Files, not pipes: a descendant that lives on must not hold up Wait.
	stdout, stderr *os.File
}

// Result is what a program has printed and, once it has ended, its exit status.
type Result struct {
	Command        string
	Status         int // -1 while it runs, and after a signal
	Stdout, Stderr string
}

func (r Result) String() string {
	return fmt.Sprintf("%s: status %d\n%s%s", r.Command, r.Status, r.Stdout, r.Stderr)
}

// Run runs a program to its end.
func (h Host) Run(commandLine ...string) Result {
	h.t.Helper()
	process := h.spawn(commandLine)
	defer process.release()
	return process.Wait()
}

// Start starts a program and does not wait for it.
func (h Host) Start(commandLine ...string) *Process {
	h.t.Helper()
	process := h.spawn(commandLine)
	h.t.Cleanup(func() {
		if h.t.Failed() {
			h.t.Logf("%v", process.Result())
		}
		process.release()
	})
	return process
}

func (h Host) spawn(commandLine []string) *Process {
	h.t.Helper()
	commandLine = slices.Concat(h.wrapper, commandLine)
	command := exec.Command(commandLine[0], commandLine[1:]...)
	command.Env = append(os.Environ(), environment...)
	// Should this process crash, SIGTERM lets servers take their workers with them.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if h.ordinary && os.Geteuid() == 0 {
		command.SysProcAttr.Credential = &syscall.Credential{Uid: Nobody, Gid: Nobody}
		command.Dir = "/"
	}
	p := &Process{t: h.t, command: command, ended: make(chan struct{}), stdout: unnamedFile(h.t), stderr: unnamedFile(h.t)}
	command.Stdout, command.Stderr = p.stdout, p.stderr
	must.Succeed(h.t, h.do(command.Start))
	p.PID = command.Process.Pid
	go func() {
		_ = command.Wait() // Result reads the status.
		close(p.ended)
	}()
	return p
}

func unnamedFile(t T) *os.File {
	t.Helper()
	file, err := os.CreateTemp("", "cutwater-output-")
	must.Succeed(t, err)
	must.Succeed(t, os.Remove(file.Name()))
	return file
}

func (p *Process) release() {
	for _, member := range p.Tree() {
		_ = syscall.Kill(member.PID, syscall.SIGKILL) // It may have just ended.
	}
	<-p.ended
	p.stdout.Close()
	p.stderr.Close()
}

// Running reports whether the program has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Signal signals the program, and none of its descendants.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must.Succeed(p.t, p.command.Process.Signal(signal))
}

// Stop signals the program and waits for its end.
func (p *Process) Stop(signal syscall.Signal) Result {
	p.t.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Wait waits for the program's end.
func (p *Process) Wait() Result {
	p.t.Helper()
	return p.WaitFor(2 * Patience)
}

// WaitFor is Wait for a program that takes long.
func (p *Process) WaitFor(limit time.Duration) Result {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(limit):
		p.t.Fatalf("still running: %v", p.Result())
	}
	return p.Result()
}

// Result returns what is known so far.
func (p *Process) Result() Result {
	result := Result{Command: strings.TrimPrefix(p.command.String(), filepath.Dir(Binary)+"/"), Status: -1}
	if !p.Running() {
		result.Status = p.command.ProcessState.ExitCode()
	}
	result.Stdout, result.Stderr = contents(p.stdout), contents(p.stderr)
	return result
}

// contents reopens the file, so as to leave the writer's offset alone.
func contents(file *os.File) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Tree returns the program and its descendants, parents first.
func (p *Process) Tree() (tree []procfs.Proc) {
	root, err := procfs.NewProc(p.PID)
	if err != nil || !p.Running() {
		return nil
	}
	all, err := procfs.AllProcs()
	must.Succeed(p.t, err)
	children := map[int][]procfs.Proc{}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], process)
		}
	}
	tree = append(tree, root)
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i].PID]...)
	}
	return tree
}

// await waits until the program is ready, and gives up at once if it ends.
func (p *Process) await(what string, ready func() bool) *Process {
	p.t.Helper()
	must.Eventually(p.t, what, func() bool {
		if !p.Running() {
			p.t.Fatalf("ended while waiting for %s: %v", what, p.Result())
		}
		return ready()
	})
	return p
}
