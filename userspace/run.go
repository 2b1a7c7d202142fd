package userspace

import (
	"context"
	"io"
	"log/slog"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy"
	"github.com/cutwater/cutwater/userspace/internal/supervisor"
	"github.com/cutwater/cutwater/userspace/internal/tools/demo"
)

// Run runs the daemon on a configuration file until ctx ends, and then drains it.
// It starts this program again with the argument "engine", which must lead to RunEngine.
func (a Appliance) Run(ctx context.Context, file string, logger *slog.Logger) error {
	load := func() (*config.Config, error) { return config.Load(file, config.Options{}) }
	return a.supervise(ctx, supervisor.Options{Load: load, Logger: logger})
}

// FilterEarly applies the firewall that Run would, needing no network, and attaches interfaces as
// they appear. It returns once a daemon serves, the pins are removed or ctx ends.
func (a Appliance) FilterEarly(ctx context.Context, file string, logger *slog.Logger) error {
	if err := a.complete(); err != nil {
		return err
	}
	load := func() (*config.Config, error) { return config.Load(file, config.Options{}) }
	return supervisor.FilterEarly(ctx, supervisor.Options{Load: load, StateDir: a.StateDir, PinDir: a.PinDir, Logger: logger})
}

// RunProxy is Run with no file: it proxies one address to one URL, filters nic
// unless that is empty, and leaves nothing behind.
func (a Appliance) RunProxy(ctx context.Context, listen, to, nic string, logger *slog.Logger) error {
	load := func() (*config.Config, error) { return config.Quick(listen, to, nic) }
	return a.supervise(ctx, supervisor.Options{Load: load, Ephemeral: true, Logger: logger})
}

func (a Appliance) supervise(ctx context.Context, options supervisor.Options) error {
	if err := a.complete(); err != nil {
		return err
	}
	options.RunDir, options.StateDir, options.PinDir, options.Version = a.RunDir, a.StateDir, a.PinDir, Version()
	return supervisor.Run(ctx, options)
}

// RunEngine is the whole life of the process that Run starts to serve connections.
func RunEngine() error { return proxy.Main() }

// Demo plays and narrates a client's way from 429 to an XDP drop, on a private
// network. It runs this program as the cutwater command.
func Demo(ctx context.Context, narration io.Writer) error { return demo.Run(ctx, narration) }
