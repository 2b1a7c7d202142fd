package main

import (
	"bufio"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
	"github.com/cutwater/cutwater/userspace"
)

const defaultProfileTime = 10 * time.Second

// processes are the values of --process, the default first.
var processes = []string{"engine", "supervisor"}

func profileKinds() []string { return slices.Sorted(maps.Keys(userspace.ProfileKinds())) }

func debugCommand() *cli.Command {
	process := func() cli.Flag {
		return &cli.StringFlag{Name: "process", Usage: "look at `PROCESS`: " + strings.Join(processes, " or "), DefaultText: processes[0]}
	}
	return &cli.Command{
		Name:   "debug",
		Usage:  "take a stack dump or a profile of the daemon",
		Action: func(c *cli.Context) error { return misuse(c, "debug needs stacks or profile") },
		Subcommands: []*cli.Command{{
			Name:   "stacks",
			Usage:  "print the stack of every goroutine",
			Flags:  []cli.Flag{process()},
			Action: debugStacks,
		}, {
			Name:        "profile",
			Usage:       "write a profile for go tool pprof",
			ArgsUsage:   "KIND",
			Description: "KIND is one of " + strings.Join(profileKinds(), ", ") + ".",
			Flags: []cli.Flag{
				process(),
				&cli.StringFlag{Name: "for", Usage: "with cpu, block and mutex: watch for `DURATION`", DefaultText: defaultProfileTime.String()},
				&cli.StringFlag{Name: "write", Aliases: []string{"w"}, Usage: "write to `FILE`", DefaultText: "standard output, unless that is a terminal"},
			},
			Action: debugProfile,
		}},
	}
}

func chosenProcess(c *cli.Context) (string, error) {
	process, err := parseFlag(c, "process", oneOf("process", processes))
	return cmp.Or(process, processes[0]), err
}

func debugStacks(c *cli.Context) error {
	process, err := chosenProcess(c)
	if err != nil {
		return err
	}
	stacks, err := appliance(c).Stacks(c.Context, process)
	if err != nil {
		return err
	}
	output := bufio.NewWriter(c.App.Writer)
	for line := range strings.Lines(stacks) {
		text := strings.TrimLeft(line, "\t")
		fmt.Fprintln(output, line[:len(line)-len(text)]+escape.Text(strings.TrimSuffix(text, "\n")))
	}
	return output.Flush()
}

func debugProfile(c *cli.Context) error {
	request, err := profileRequest(c)
	if err != nil {
		return err
	}
	path := cmp.Or(c.String("write"), "-")
	if path == "-" && isTerminal(os.Stdout) {
		return misuse(c, "a profile is not for a terminal: name a file with -w")
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil { // now, and not after minutes of watching
		return err
	}
	// The profile comes first, so that a failure leaves an existing file alone.
	profile, err := appliance(c).Profile(c.Context, request)
	if err != nil {
		return err
	}
	if path != "-" {
		return os.WriteFile(path, profile, 0o600)
	}
	_, err = c.App.Writer.Write(profile)
	return err
}

func profileRequest(c *cli.Context) (request userspace.ProfileRequest, err error) {
	if request.Kind, err = parseOperand(c, oneOf("kind", profileKinds())); err != nil {
		return request, err
	}
	if request.Process, err = chosenProcess(c); err != nil {
		return request, err
	}
	if request.For, err = parseFlag(c, "for", userspace.ParseDuration); err != nil {
		return request, err
	}
	if !c.IsSet("for") && userspace.ProfileKinds()[request.Kind] {
		request.For = defaultProfileTime
	}
	if err := userspace.CheckProfile(request); err != nil {
		return request, misuse(c, "%v", err)
	}
	return request, nil
}

// oneOf returns a parser that takes only these words.
func oneOf(what string, words []string) func(string) (string, error) {
	return func(text string) (string, error) {
		if !slices.Contains(words, text) {
			return "", fmt.Errorf("unknown %s %q%s; choose from %s", what, text, suggest(text, words), strings.Join(words, ", "))
		}
		return text, nil
	}
}
