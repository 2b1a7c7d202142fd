package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/top"
)

func topCommand() *cli.Command {
	return &cli.Command{
		Name:        "top",
		Usage:       "watch the traffic, drops, limits, bans and upstreams",
		Description: "q quits. With no terminal it prints one frame.",
		Flags:       []cli.Flag{switchFlag("json", "print one reading as JSON")},
		Action:      showTop,
	}
}

func showTop(c *cli.Context) error {
	source := appliance(c).Overview
	if c.Bool("json") {
		overview, err := source(c.Context)
		if err != nil {
			return err
		}
		return show(c, overview, nil)
	}
	if isTerminal(os.Stdin) && isTerminal(os.Stdout) && os.Getenv("TERM") != "dumb" {
		return top.Run(c.Context, source)
	}
	frame, err := top.Frame(c.Context, source)
	if err == nil {
		_, err = fmt.Fprintln(c.App.Writer, frame)
	}
	return err
}
