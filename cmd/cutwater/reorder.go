package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// reorder rewrites a command line, less the program's name, into the only order
// that urfave/cli reads: command, flags, "--", operands.
func reorder(commands []*cli.Command, words []string) []string {
	valued := valuedFlags(commands)
	var path, flags, operands []string
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		name := strings.TrimPrefix(strings.TrimPrefix(word, "-"), "-")
		switch {
		case word == "--":
			operands, words = append(operands, words...), nil
		case word == "-" || !strings.HasPrefix(word, "-"):
			found := slices.IndexFunc(commands, func(command *cli.Command) bool { return command.HasName(word) })
			if found >= 0 && len(operands) == 0 {
				path, commands = append(path, word), commands[found].Subcommands
			} else {
				operands = append(operands, word)
			}
		case slices.Contains(cli.HelpFlag.Names(), name):
			return append(path, word)
		case !valued[name]:
			flags = append(flags, word)
		case len(words) == 0:
			return append(path, word) // last, so that it fails for lack of a value and cannot take "--"
		default:
			flags, words = append(flags, word, words[0]), words[1:]
		}
	}
	switch {
	case len(operands) == 0:
		return slices.Concat(path, flags)
	case len(path) == 0:
		flags = nil // the unknown command is the mistake to report, not its flags
	}
	return slices.Concat(path, flags, []string{"--"}, operands)
}

// valuedFlags names the flags that take a value. A name means the same to every
// command, so a flag can be read before its command is known.
func valuedFlags(commands []*cli.Command) map[string]bool {
	valued := map[string]bool{}
	for _, command := range everyCommand(commands) {
		for _, flag := range command.Flags {
			_, isSwitch := flag.(*cli.BoolFlag)
			for _, name := range flag.Names() {
				valued[name] = !isSwitch
			}
		}
	}
	return valued
}
