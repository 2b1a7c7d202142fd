// Cutwater is an edge appliance: an XDP packet filter in front of a reverse proxy.
// This package reads the command line and prints the answers, one file for each
// group of commands.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
	"github.com/cutwater/cutwater/userspace"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2 // also an invalid configuration
)

func main() {
	app := newApp()
	if len(os.Args) > 1 && os.Args[1] == completeWord {
		complete(os.Stdout, app, os.Args[2:])
		return
	}
	err := app.Run(append(os.Args[:1:1], reorder(app.Commands, os.Args[1:])...))
	os.Exit(conclude(os.Stderr, err))
}

func newApp() *cli.App {
	app := &cli.App{
		Name:            "cutwater",
		Usage:           "an XDP packet filter and a reverse proxy in one",
		UsageText:       "cutwater COMMAND [ARGUMENT] [flags]",
		Version:         userspace.Version(),
		Flags:           append(directoryFlags(), cli.HelpFlag),
		Commands:        slices.Concat(runCommands(), statusCommands(), banCommands(), feedCommands(), certificateCommands(), upstreamCommands(), rpcCommands(), interfaceCommands(), doctorCommands(), importCommands(), aboutCommands()),
		Action:          unknownCommand,
		HideHelpCommand: true, // aboutCommands has one that fails as the others do
		// Only main prints errors and exits.
		OnUsageError:   badFlag,
		ExitErrHandler: func(*cli.Context, error) {},
	}
	for _, command := range everyCommand(app.Commands) {
		command.Flags = append(command.Flags, directoryFlags()...)
		command.OnUsageError = badFlag
		command.HideHelpCommand = true // "help" may be an operand
		command.Before = checkOperands
	}
	return app
}

// everyCommand returns the commands and all that lie below them.
func everyCommand(commands []*cli.Command) []*cli.Command {
	all := slices.Clone(commands)
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Subcommands...)
	}
	return all
}

// conclude prints an error, if there is one, and returns the exit status.
func conclude(stderr io.Writer, err error) int {
	if err == nil {
		return exitDone
	}
	if errors.Is(err, errSaid) {
		return exitFailed
	}
	message, status := "cutwater: "+err.Error(), exitFailed
	if _, wrongUsage := errors.AsType[usageError](err); wrongUsage {
		status = exitUsage
	}
	if problems, invalid := errors.AsType[userspace.ConfigError](err); invalid {
		message, status = problems.Error(), exitUsage // bare FILE:LINE, for editors
	}
	for line := range strings.SplitSeq(strings.TrimRight(message, "\n"), "\n") {
		fmt.Fprintln(stderr, escape.Text(line))
	}
	return status
}
