package main

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
	"pgregory.net/rapid"
)

func TestReorder(t *testing.T) {
	commands := append(newApp().Commands, &cli.Command{Name: "group", Subcommands: []*cli.Command{{Name: "member"}}})
	for typed, want := range map[string]string{
		"ban A --for 10m":           "ban --for 10m -- A",
		"--run-dir bans ban A":      "ban --run-dir bans -- A",
		"ban --force A --for=1h":    "ban --force --for=1h -- A",
		"ban A --reason --help":     "ban --reason --help -- A",
		"ban A --reason --":         "ban --reason -- -- A",
		"ban A --reason":            "ban --reason",
		"ban --file -":              "ban --file -",
		"ban A -h":                  "ban -h",
		"attach -- --json":          "attach -- --json",
		"attach status":             "attach -- status",
		"group --json member group": "group member --json -- group",
		"bna --for 1h ban":          "-- bna ban",
	} {
		if got := strings.Join(reorder(commands, strings.Fields(typed)), " "); got != want {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestAFlagNameTakesAValueEverywhereOrNowhere(t *testing.T) {
	commands := newApp().Commands
	valued := valuedFlags(commands)
	for _, command := range everyCommand(commands) {
		for _, flag := range command.Flags {
			for _, name := range flag.Names() {
				if flag.(cli.DocGenerationFlag).TakesValue() != valued[name] {
					t.Errorf("--%s of %s differs from another command's", name, command.Name)
				}
			}
		}
	}
}

func TestFlagsMeanTheSameWhereverTheyStand(t *testing.T) {
	word := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"--", "-", "--help", "ban", "--force", "a=b"}))
	rapid.Check(t, func(t *rapid.T) {
		reason, dir := word.Draw(t, "reason"), word.Draw(t, "dir")
		groups := [][]string{{"ban"}, {"198.18.0.7"}}
		for _, flag := range [][]string{{"--reason", reason}, {"--state-dir=" + dir}, {"--force"}} {
			groups = slices.Insert(groups, rapid.IntRange(0, len(groups)).Draw(t, "place"), flag)
		}
		var got []string
		app := newApp()
		app.Writer = io.Discard
		app.Command("ban").Action = func(c *cli.Context) error {
			got = append(c.Args().Slice(), c.String("reason"), c.String("state-dir"), c.String("force"))
			return nil
		}
		err := app.Run(append([]string{"cutwater"}, reorder(app.Commands, slices.Concat(groups...))...))
		if want := []string{"198.18.0.7", reason, dir, "true"}; err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q gave %q, %v", groups, got, err)
		}
	})
}

func FuzzReorder(f *testing.F) {
	f.Add("ban 198.18.0.7 --for 10m -- -x")
	f.Add("--run-dir - why -h --to")
	commands := newApp().Commands
	f.Fuzz(func(t *testing.T, line string) {
		words := strings.Split(line, " ")
		once := reorder(commands, words)
		for _, word := range once {
			if word != "--" && !slices.Contains(words, word) {
				t.Fatalf("%q gave %q, which was never typed", words, word)
			}
		}
		if twice := reorder(commands, once); !slices.Equal(once, twice) {
			t.Fatalf("%q gave %q and then %q", words, once, twice)
		}
	})
}
