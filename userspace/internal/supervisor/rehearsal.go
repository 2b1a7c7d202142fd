package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/loader"
)

// A binary in rehearsal gets the daemon's own arguments, and prints these two lines: one at once, and one
// if it could take over. They are part of the handover's format.
const (
	rehearsalBegun  = "cutwater rehearsal 1 begun\n"
	rehearsalPassed = "cutwater rehearsal 1 passed\n"
)

const (
	rehearsalGreetingTimeout = 10 * time.Second
	rehearsalTimeout         = 2 * time.Minute
	maxRehearsalOutput       = 16 << 10
)

// tryBinary runs the new binary as a child, which changes nothing.
func tryBinary(ctx context.Context, h *handover) error {
	tried, err := os.Stat(h.Binary)
	if err != nil {
		return fmt.Errorf("no new binary: %w; install it at the path that the daemon was started from", err)
	}
	document, err := h.file()
	if err != nil {
		return err
	}
	defer document.Close()

	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	var stdout, stderr output
	defer time.AfterFunc(rehearsalTimeout, func() { abandon(fmt.Errorf("it did not finish within %v", rehearsalTimeout)) }).Stop()
	defer time.AfterFunc(rehearsalGreetingTimeout, func() {
		if !strings.Contains(stdout.String(), rehearsalBegun) {
			abandon(fmt.Errorf("it did not answer within %v", rehearsalGreetingTimeout))
		}
	}).Stop()

	child := exec.CommandContext(ctx, h.Binary, os.Args[1:]...)
	child.Env = append(environmentWithout("NOTIFY_SOCKET"), rehearsalVariable+"=3")
	child.ExtraFiles = []*os.File{document}
	child.Stdout, child.Stderr = &stdout, &stderr
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	child.Cancel = func() error { return syscall.Kill(-child.Process.Pid, syscall.SIGKILL) }
	child.WaitDelay = exitGrace
	switch err = child.Run(); {
	case err != nil:
		err = cmp.Or(context.Cause(ctx), err)
	case !strings.Contains(stdout.String(), rehearsalPassed):
		err = errors.New("it is not a cutwater that can take over")
	case !isFile(h.Binary, tried):
		err = errors.New("it was replaced meanwhile")
	default:
		return nil
	}
	return errors.New(strings.TrimSpace(fmt.Sprintf("the new binary %s failed its rehearsal: %v\n%s", h.Binary, err, &stderr)))
}

// output keeps the start of what a child prints.
type output struct {
	mutex sync.Mutex
	text  []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	o.text = append(o.text, p[:min(len(p), maxRehearsalOutput-len(o.text))]...)
	return len(p), nil
}

func (o *output) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return string(o.text)
}

// rehearse is the child's side. It does what a start does, with no socket, pin or journal.
func rehearse(options Options, h *handover) error {
	fmt.Print(rehearsalBegun)
	// The file is not put in force, but the next start has to accept it.
	if err := checkFile(options, h.excuses()); err != nil {
		return err
	}
	d, err := h.deployment(options)
	if err != nil {
		return err
	}
	if d.log, err = openAccessLog(d.config.AccessLog); err != nil {
		return err
	}
	defer d.log.Close()
	if len(d.written.Steered()) > 0 {
		if err := loader.CheckLookup(); err != nil {
			return err
		}
	}

	options.rehearsing = true
	s, err := open(options)
	if err != nil {
		return err
	}
	defer s.Close()
	defer s.stop()
	if err := s.Rehearse(d.written); err != nil {
		return err
	}
	engine, err := s.startEngine(d.config.Engine)
	if err != nil {
		return err
	}
	if err := s.configure(engine, d); err != nil {
		return err
	}
	fmt.Print(rehearsalPassed)
	return nil
}
