package main

import (
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func aboutCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "demo",
		Usage:  "watch a client go from 429 to an XDP drop, on a private network",
		Action: demo,
	}, debugCommand(), completionCommand(), {
		Name:   "version",
		Usage:  "print the version",
		Flags:  []cli.Flag{jsonFlag()},
		Action: version,
	}, {
		Name:      "help",
		Usage:     "list the commands, or explain one",
		ArgsUsage: "[COMMAND] [SUBCOMMAND]",
		Action:    help,
	}, manualCommand()}
}

func demo(c *cli.Context) error {
	signal.Ignore(syscall.SIGPIPE) // `demo | head` must clean up too
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	return userspace.Demo(ctx, c.App.Writer)
}

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func version(c *cli.Context) error {
	this := build{userspace.Version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return show(c, this, func(p *page, b build) { p.line("cutwater %s (%s, %s)", b.Version, b.Go, b.Platform) })
}

func help(c *cli.Context) error {
	if !c.Args().Present() {
		return cli.ShowAppHelp(c)
	}
	// A second word that is no subcommand would be an operand, and the command would run.
	if command, second := c.App.Command(c.Args().First()), c.Args().Get(1); c.NArg() > 1 && (command == nil || command.Command(second) == nil) {
		return misuse(c, "unexpected argument %q", second)
	}
	return newApp().RunContext(c.Context, slices.Concat([]string{c.App.Name, "--"}, c.Args().Slice(), []string{"--help"}))
}
