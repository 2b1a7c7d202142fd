package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func feedCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "feeds",
		Usage:  "list the feeds with their size, age, carve-outs, hits and last error",
		Flags:  []cli.Flag{jsonFlag()},
		Action: listFeeds,
		Subcommands: []*cli.Command{{
			Name:        "refresh",
			Usage:       "read one feed, or all, from its source now",
			Description: "Returns once the result is enforced. Exits 1 if a feed had to keep its old list.",
			ArgsUsage:   "[NAME]",
			Flags:       []cli.Flag{switchFlag("force", "accept a download that is empty or has shrunk to under half, and disregard Retry-After"), jsonFlag()},
			Action:      refreshFeeds,
		}, feedsParseCommand()},
	}}
}

func listFeeds(c *cli.Context) error {
	feeds, err := appliance(c).Feeds(c.Context)
	if err != nil {
		return err
	}
	return show(c, feeds, func(p *page, feeds userspace.Feeds) {
		describeFeeds(p, feeds)
		for _, feed := range feeds.Feeds {
			if feed.Error != "" {
				p.line("%s: last error: %s", feed.Name, feed.Error)
			}
		}
	})
}

func refreshFeeds(c *cli.Context) error {
	if c.Args().Present() && c.Args().First() == "" { // an unset shell variable must not force every feed
		return misuse(c, "the feed's name is empty")
	}
	feeds, err := appliance(c).RefreshFeeds(c.Context, c.Args().First(), c.Bool("force"))
	if err != nil {
		return err
	}
	err = show(c, feeds, describeFeeds)
	for _, feed := range feeds.Feeds {
		if feed.Error != "" {
			err = errors.Join(err, fmt.Errorf("feed %s stays as it was: %s", feed.Name, feed.Error))
		}
	}
	return err
}

func describeFeeds(p *page, feeds userspace.Feeds) {
	if len(feeds.Feeds) == 0 {
		p.line("no feeds")
		return
	}
	p.row("NAME", "ACTION", "ENTRIES", "UPDATED", "HITS", "SOURCE")
	for _, feed := range feeds.Feeds {
		action, age := feed.Action, "never"
		if feed.Observe {
			action += " (observe)"
		}
		if feed.Updated != nil {
			age = humanize.Time(*feed.Updated)
		}
		p.row(feed.Name, action, uint64(feed.Entries), age, feed.Hits, feed.Source)
	}
	for _, feed := range feeds.Feeds {
		remarkOnFeed(p, feed)
	}
}

func remarkOnFeed(p *page, feed userspace.Feed) {
	const shownRows = 5 // --json has more
	for _, carved := range feed.CarveOuts {
		p.line("%s: carved out %s (%s)", feed.Name, carved.Prefix, carved.Reason)
	}
	if feed.BadRows > 0 {
		p.line("%s: skipped %s", feed.Name, english.Plural(feed.BadRows, "bad row", ""))
	}
	for _, row := range feed.Problems[:min(len(feed.Problems), shownRows)] {
		p.line("  %s:%d: %s", feed.Source, row.Line, row.Message)
	}
}
