package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
	"github.com/cutwater/cutwater/userspace"
)

// errSaid fails a command that has already printed why.
var errSaid = errors.New("the command has said why it failed")

func importCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "import",
		Usage:     "translate another server's configuration",
		ArgsUsage: "nginx FILE",
		Action: func(c *cli.Context) error {
			return misuse(c, "only nginx's files can be imported: cutwater import nginx FILE")
		},
		Subcommands: []*cli.Command{{
			Name:        "nginx",
			Usage:       "print a configuration that does what nginx's file and its includes do",
			Description: "Whatever cannot be carried over goes to standard error as FILE:LINE: message, and the status is then 1.",
			ArgsUsage:   "FILE",
			Flags:       []cli.Flag{&cli.StringFlag{Name: "prefix", Usage: "start relative paths at `DIR`, and not at the file's folder", TakesFile: true}},
			Action:      importNginx,
		}},
	}}
}

func importNginx(c *cli.Context) error {
	configuration, left, err := userspace.ImportNginx(c.Args().First(), c.String("prefix"))
	if err != nil {
		return err
	}
	if _, err := c.App.Writer.Write(configuration); err != nil || len(left) == 0 {
		return err
	}
	for _, problem := range left {
		fmt.Fprintln(c.App.ErrWriter, escape.Text(problem.String()))
	}
	return errSaid
}
