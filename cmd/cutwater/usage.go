package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/urfave/cli/v2"
)

// usageError is a mistake in what the caller typed or fed in.
type usageError struct{ error }

// misuse returns a usageError that points to the command's help.
func misuse(c *cli.Context, format string, arguments ...any) error {
	return usageError{fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, arguments...), c.Command.HelpName)}
}

// unknownCommand is the action when no command matches.
func unknownCommand(c *cli.Context) error {
	if !c.Args().Present() {
		cli.HelpPrinter(c.App.ErrWriter, cli.AppHelpTemplate, c.App)
		return usageError{errors.New("name a command")}
	}
	var names []string
	for _, command := range c.App.VisibleCommands() {
		names = append(names, command.Name)
	}
	return misuse(c, "unknown command %q%s", c.Args().First(), suggest(c.Args().First(), names))
}

// badFlag rewords the flag package's errors, which spell every flag with one dash.
func badFlag(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return misuse(c, "%v", err)
	}
	var names []string
	for _, flag := range c.Command.Flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return misuse(c, "unknown flag --%s%s", name, suggest("--"+name, names))
}

// suggest offers the nearest of names, if it is near enough for a slip of the fingers.
func suggest(typed string, names []string) string {
	distance := func(name string) int { return levenshtein.ComputeDistance(typed, name) }
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) > 2 {
		return ""
	}
	return fmt.Sprintf(" (did you mean %s?)", nearest)
}

// checkOperands holds a command to its ArgsUsage: one word for each operand, in
// brackets if it may be left out.
func checkOperands(c *cli.Context) error {
	expected := strings.Fields(c.Command.ArgsUsage)
	switch given := c.NArg(); {
	case c.Command.Command(c.Args().First()) != nil: // a subcommand, which checks its own
	case given > len(expected):
		return misuse(c, "unexpected argument %q", c.Args().Get(len(expected)))
	case given < len(expected) && !strings.HasPrefix(expected[given], "["):
		return misuse(c, "%s needs %s", c.Command.Name, expected[given])
	}
	return nil
}
