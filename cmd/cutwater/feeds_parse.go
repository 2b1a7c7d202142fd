package main

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
	"github.com/cutwater/cutwater/userspace"
)

func feedsParseCommand() *cli.Command {
	return &cli.Command{
		Name:      "parse",
		Usage:     "print the fewest CIDRs that cover a list in any feed format (- is standard input)",
		ArgsUsage: "FILE",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "auto", Usage: "read the list in the format `NAME`"},
			&cli.StringFlag{Name: "set", Usage: "the `NAME` of the ipset or nft set, if there are several"},
			&cli.StringFlag{Name: "column", Usage: "the `NAME` or number of the CSV column, if several hold addresses"},
			&cli.StringSliceFlag{Name: "countries", Usage: "only the rows of these `CODES`, such as NL,BE"},
			&cli.StringSliceFlag{Name: "service", Usage: "only the provider's service `NAME`"},
			&cli.StringSliceFlag{Name: "region", Usage: "only the provider's region `NAME`"},
			jsonFlag(),
		},
		Action: parseFeed,
	}
}

func parseFeed(c *cli.Context) error {
	if formats := userspace.FeedFormats(); !slices.Contains(formats, c.String("format")) {
		return misuse(c, "--format takes one of %s", strings.Join(formats, ", "))
	}
	name, content := "standard input", c.App.Reader
	if path := c.Args().First(); path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name, content = path, file
	}
	options := userspace.FeedOptions{
		Format: c.String("format"), Set: c.String("set"), Column: c.String("column"), Services: c.StringSlice("service"), Regions: c.StringSlice("region"),
		Countries: strings.Fields(strings.ReplaceAll(strings.Join(c.StringSlice("countries"), " "), ",", " ")),
	}
	if c.IsSet("countries") && len(options.Countries) == 0 { // an unset shell variable must not choose the whole world
		return misuse(c, "--countries is empty")
	}
	feed, err := userspace.ParseFeed(name, content, options)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if c.Bool("json") {
		return show(c, feed, nil)
	}
	if err := printPrefixes(c.App.Writer, feed.Prefixes); err != nil {
		return err
	}
	summariseFeed(c.App.ErrWriter, name, feed)
	return nil
}

// printPrefixes does without a page, which would hold millions of lines in memory.
func printPrefixes(w io.Writer, prefixes []netip.Prefix) error {
	output := bufio.NewWriter(w)
	for _, prefix := range prefixes {
		if _, err := output.Write(append(prefix.AppendTo(output.AvailableBuffer()), '\n')); err != nil {
			return err
		}
	}
	return output.Flush()
}

func summariseFeed(w io.Writer, name string, feed userspace.ParsedFeed) {
	for _, problem := range feed.Problems {
		fmt.Fprintln(w, escape.Text(problem.String()))
	}
	if unlisted := feed.BadRows - len(feed.Problems); unlisted > 0 {
		fmt.Fprintf(w, "and %d more\n", unlisted)
	}
	fmt.Fprintf(w, "%s: format %s, rows %d, bad rows %d, CIDRs %d\n", escape.Text(name), feed.Format, feed.Rows, feed.BadRows, len(feed.Prefixes))
}
