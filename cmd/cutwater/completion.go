package main

import (
	"embed"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/loader"
)

// completeWord comes first when a shell's script asks what may be typed next. main answers before
// the command line is parsed, so no action can run. urfave/cli's own completion runs one after "--".
const completeWord = "__complete"

//go:embed completion
var completionScripts embed.FS

var shells = []string{"bash", "zsh", "fish"}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:        "completion",
		Usage:       "print the completion script for bash, zsh or fish",
		ArgsUsage:   "SHELL",
		Description: "To try it in bash: source <(cutwater completion bash)",
		Action:      completion,
	}
}

func completion(c *cli.Context) error {
	shell, err := parseOperand(c, oneOf("shell", shells))
	if err != nil {
		return err
	}
	script, err := completionScripts.ReadFile("completion/cutwater." + shell)
	if err == nil {
		_, err = c.App.Writer.Write(script)
	}
	return err
}

// An offer is what may stand at one place of a command line.
type offer struct {
	kind    string // "words", or else "files" or "directories", which the shell finds
	choices []choice
}

type choice struct{ word, meaning string }

// complete prints the offer for the last of words: its kind, then a word, a tab and its meaning on each line.
func complete(w io.Writer, app *cli.App, words []string) {
	if len(words) == 0 {
		words = []string{""}
	}
	before, typed := words[:len(words)-1], words[len(words)-1]
	offered := offerAfter(app, before, strings.HasPrefix(typed, "-"))
	fmt.Fprintln(w, offered.kind)
	for _, choice := range offered.choices {
		if strings.HasPrefix(choice.word, typed) {
			fmt.Fprintf(w, "%s\t%s\n", choice.word, choice.meaning)
		}
	}
}

// offerAfter reads words as reorder does.
func offerAfter(app *cli.App, words []string, dashed bool) offer {
	command := &cli.Command{Subcommands: app.Commands, Flags: app.Flags}
	valued := valuedFlags(app.Commands)
	operands, flagsEnded := 0, false
	for i := 0; i < len(words); i++ {
		word := words[i]
		switch name := strings.TrimLeft(word, "-"); {
		case !flagsEnded && word == "--":
			flagsEnded = true
		case !flagsEnded && name != word && valued[name]:
			if i++; i == len(words) {
				return offerValue(app, command, name)
			}
		case !flagsEnded && name != word && word != "-":
		case !flagsEnded && operands == 0 && command.Command(word) != nil:
			command = command.Command(word)
		default:
			operands++
		}
	}
	expected := strings.Fields(command.ArgsUsage)
	switch {
	case dashed && !flagsEnded:
		return offerFlags(command)
	case operands < len(expected):
		return offerFor(app, strings.Trim(expected[operands], "[]"))
	case operands == 0 && !flagsEnded:
		return offerCommands(command.VisibleCommands())
	}
	return offerWords()
}

func offerWords(words ...string) offer {
	offered := offer{kind: "words"}
	for _, word := range words {
		offered.choices = append(offered.choices, choice{word: word})
	}
	return offered
}

func offerCommands(commands []*cli.Command) offer {
	offered := offerWords()
	for _, command := range commands {
		offered.choices = append(offered.choices, choice{command.Name, command.Usage})
	}
	return offered
}

func offerFlags(command *cli.Command) offer {
	offered, flags := offerWords(), command.VisibleFlags()
	if !slices.Contains(flags, cli.HelpFlag) {
		flags = append(flags, cli.HelpFlag)
	}
	for _, flag := range flags {
		offered.choices = append(offered.choices, choice{"--" + flag.Names()[0], strings.ReplaceAll(usageOf(flag), "`", "")})
	}
	return offered
}

// offerValue goes by the placeholder that a flag's usage has in backquotes.
func offerValue(app *cli.App, command *cli.Command, name string) offer {
	for _, flag := range command.Flags {
		if parts := strings.Split(usageOf(flag), "`"); len(parts) > 1 && slices.Contains(flag.Names(), name) {
			return offerFor(app, parts[1])
		}
	}
	return offerWords()
}

func usageOf(flag cli.Flag) string { return flag.(cli.DocGenerationFlag).GetUsage() }

// offerFor returns what may stand for a placeholder of the help texts. It never asks the daemon.
func offerFor(app *cli.App, placeholder string) offer {
	switch placeholder {
	case "FILE", "PATH":
		return offer{kind: "files"}
	case "DIR":
		return offer{kind: "directories"}
	case "COMMAND":
		return offerCommands(app.VisibleCommands())
	case "SHELL":
		return offerWords(shells...)
	case "PROCESS":
		return offerWords(processes...)
	case "KIND":
		return offerWords(profileKinds()...)
	case "FORMAT":
		return offerWords("text", "json")
	case "LEVEL":
		return offerWords("debug", "info", "warn", "error")
	case "PROTOCOL":
		return offerWords("tcp", "udp", "icmp")
	case "REASON":
		return offerWords(loader.DropReasons()...)
	case "NIC":
		return offerWords(plainInterfaceNames()...)
	}
	return offerWords()
}

// plainInterfaceNames leaves out those that a shell would read as more than a word.
func plainInterfaceNames() (names []string) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	interfaces, _ := net.Interfaces() // with no list there is nothing to offer
	for _, nic := range interfaces {
		if strings.Trim(nic.Name, plain) == "" {
			names = append(names, nic.Name)
		}
	}
	return names
}
