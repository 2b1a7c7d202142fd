package main

import (
	_ "embed"
	"slices"
	"strings"
	"text/template"

	"github.com/urfave/cli/v2"
)

//go:embed manual.tmpl
var manualTemplate string

// manualCommand is for packaging, which so gets a page that lists exactly this binary's commands.
func manualCommand() *cli.Command {
	return &cli.Command{Name: "manual", Usage: "print the manual page, as roff", Hidden: true, Action: manual}
}

func manual(c *cli.Context) error {
	page, err := template.New("manual").Funcs(template.FuncMap{"roff": roff, "flags": ownFlags}).Parse(manualTemplate)
	if err != nil {
		return err
	}
	return page.Execute(c.App.Writer, c.App)
}

// roff makes one line of text that roff prints as it is.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "`", `\(ga`, "'", `\(aq`, "\n", " ").Replace(text)
}

// ownFlags returns the synopsis and the help of each flag, but for those that every command takes.
func ownFlags(command *cli.Command) (flags [][]string) {
	common := append(directoryFlags(), cli.HelpFlag)
	for _, flag := range command.VisibleFlags() {
		if !slices.ContainsFunc(common, func(other cli.Flag) bool { return other.Names()[0] == flag.Names()[0] }) {
			flags = append(flags, strings.SplitN(flag.String(), "\t", 2))
		}
	}
	return flags
}
