package main

import (
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func interfaceCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "attach",
		Usage:     "add the XDP program to a NIC, until the next reload or start",
		ArgsUsage: "NIC",
		Flags:     []cli.Flag{configFlag("", "with no daemon: filter by `FILE`, not by the last good configuration"), jsonFlag()},
		Action:    attach,
	}, {
		Name:      "detach",
		Usage:     "remove the XDP program from a NIC, until the next reload or start",
		ArgsUsage: "[NIC]",
		Flags:     []cli.Flag{switchFlag("all", "remove every link and pin")},
		Action:    detach,
	}}
}

func attach(c *cli.Context) error {
	nic, err := appliance(c).Attach(c.Context, c.Args().First(), c.String("config"))
	if err != nil {
		return err
	}
	if nic.Fallback != "" {
		warn(c, fmt.Sprintf("%s refused native mode: %s", nic.Name, nic.Fallback))
	}
	return show(c, nic, func(p *page, nic userspace.Interface) { p.line("attached to %s in %s mode", nic.Name, nic.Mode) })
}

func detach(c *cli.Context) (err error) {
	from := c.Args().First()
	switch {
	case c.Args().Present() == c.Bool("all"):
		return misuse(c, "give either a NIC or --all")
	case c.Bool("all"):
		from, err = "every NIC", appliance(c).DetachAll(c.Context)
		// A start that fails hangs up on its callers, and under a service manager one may be under way.
		if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF) {
			err = appliance(c).DetachAll(c.Context)
		}
	default:
		err = appliance(c).Detach(c.Context, from)
	}
	if err != nil {
		return err
	}
	return show(c, from, func(p *page, from string) { p.line("detached from %s", from) })
}
