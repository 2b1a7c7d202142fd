package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
)

// The route's limit. It refills so slowly that the story is the same on any machine.
const (
	allowance = 10 // requests in a minute
	banAfter  = 5  // refusals
)

// configuration returns the appliance's file.
func configuration(s *stage, origin string) string {
	var interfaces string
	if s.filtersPackets() {
		interfaces = fmt.Sprintf("interfaces: [{name: %s, mode: native}]\n", s.nic)
	}
	return interfaces + fmt.Sprintf(`listeners:
  - address: %s
    tls: {certificates: [{cert: cert.pem, key: key.pem}]}
    routes:
      - proxy: http://%s
        limit: {name: site, requests: %d/m, ban: 10m, ban_after: %d}
`, s.address, origin, allowance, banAfter)
}

// appliance is this binary, run as an operator would run it.
type appliance struct {
	stage *stage
	dir   string // holds its files, its socket and its state

	process *exec.Cmd
	log     bytes.Buffer // written by process until it ends
	exited  chan struct{}
}

// command prepares a cutwater command that stays inside the demo's directories.
func (a *appliance) command(ctx context.Context, arguments ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/proc/self/exe", arguments...)
	command.Args[0] = "cutwater"
	command.Env = append(os.Environ(),
		"CUTWATER_RUN_DIR="+a.dir, "CUTWATER_STATE_DIR="+filepath.Join(a.dir, "state"), "CUTWATER_PIN_DIR="+a.stage.pinDir)
	// Ctrl-C reaches the demo alone, which then stops the rest in order.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = 5 * time.Second
	return command
}

// start writes the files and runs the appliance until ctx ends. If the appliance
// ends first, it calls abort.
func (a *appliance) start(ctx context.Context, files map[string][]byte, abort context.CancelCauseFunc) error {
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(a.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	a.process = a.command(ctx, "run", "-c", filepath.Join(a.dir, "cutwater.yaml"))
	a.process.Stderr = &a.log
	if err := a.stage.server(a.process.Start); err != nil {
		return fmt.Errorf("start the appliance: %w", err)
	}
	a.exited = make(chan struct{})
	go func() {
		defer close(a.exited)
		_ = a.process.Wait() // its log says more than its status
		abort(errors.New("the appliance stopped early"))
	}()
	return nil
}

// wait returns the log of a started appliance once it has ended.
func (a *appliance) wait() string {
	<-a.exited
	return a.log.String()
}

// client talks to the appliance's control socket.
func (a *appliance) client(ctx context.Context) *control.Client { return control.NewClient(ctx, a.dir) }

// show runs a cutwater command beside the appliance and returns what it prints.
func (a *appliance) show(ctx context.Context, arguments ...string) (string, error) {
	var output []byte
	err := a.stage.server(func() (err error) {
		output, err = a.command(ctx, arguments...).CombinedOutput()
		return err
	})
	if err != nil {
		return "", fmt.Errorf("cutwater %s: %w: %s", arguments[0], err, output)
	}
	return string(output), nil
}
