package netlab

import (
	"context"
	"os/exec"
)

// Cmd is an exec.Cmd that starts inside a host.
type Cmd struct {
	*exec.Cmd
	host *Host
}

// Command is exec.CommandContext inside the host.
func (h *Host) Command(ctx context.Context, name string, arguments ...string) *Cmd {
	return &Cmd{exec.CommandContext(ctx, name, arguments...), h}
}

// Start starts the command and does not wait for it.
func (c *Cmd) Start() error { return c.host.Do(c.Cmd.Start) }

// Run starts the command and waits for it.
func (c *Cmd) Run() error { return c.host.Do(c.Cmd.Run) }

// Output runs the command and returns its standard output.
func (c *Cmd) Output() ([]byte, error) { return c.capture(c.Cmd.Output) }

// CombinedOutput runs the command and returns its standard output and error.
func (c *Cmd) CombinedOutput() ([]byte, error) { return c.capture(c.Cmd.CombinedOutput) }

func (c *Cmd) capture(run func() ([]byte, error)) (output []byte, err error) {
	err = c.host.Do(func() error {
		output, err = run()
		return err
	})
	return output, err
}
