package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func banCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "ban",
		Usage:       "drop all packets from an address or a network",
		Description: "There is one ban for each prefix and origin. Repeating it replaces its expiry and reason.",
		ArgsUsage:   "[ADDR|CIDR]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "for", Usage: "lift the ban after `DURATION`, such as 10m or 7d", DefaultText: "until unbanned"},
			&cli.StringFlag{Name: "reason", Usage: "record `TEXT` with the ban"},
			&cli.StringFlag{Name: "origin", Usage: "the `NAME` of the tool that owns the ban", DefaultText: "manual"},
			&cli.StringFlag{Name: "file", Usage: "ban all of `FILE` (- is standard input) or none: an address a line, or what bans --json prints"},
			switchFlag("force", "even if it covers this host, its gateway or your own SSH session"),
			jsonFlag(),
		},
		Action: ban,
	}, {
		Name:      "unban",
		Usage:     "lift the bans on exactly this address or network",
		ArgsUsage: "[ADDR|CIDR]",
		Flags: []cli.Flag{
			switchFlag("all", "lift the bans on every prefix"),
			&cli.StringFlag{Name: "origin", Usage: "lift only the bans of `NAME`", DefaultText: "every origin"},
			jsonFlag(),
		},
		Action: unban,
	}, {
		Name:   "bans",
		Usage:  "list the bans in force",
		Flags:  []cli.Flag{jsonFlag()},
		Action: listBans,
	}, whyCommand(), captureCommand()}
}

func ban(c *cli.Context) error {
	bans, err := requestedBans(c)
	if err != nil {
		return err
	}
	result, err := appliance(c).Ban(c.Context, bans, c.Bool("force"))
	if err != nil {
		return err
	}
	return show(c, result, func(p *page, result userspace.BanResult) {
		if c.IsSet("file") {
			p.line("recorded %s", english.Plural(result.Banned, "ban", ""))
		} else {
			for named := range bans { //nolint:errcheck // Ban has returned any
				p.line("banned %s, expires %s", named.Prefix, expiry(named.Expires))
			}
		}
		for _, note := range result.Notes {
			p.line("note: %s", note)
		}
	})
}

// requestedBans reads the operand or the file, and lays the flags over each ban.
func requestedBans(c *cli.Context) (banList, error) {
	lifetime, badLifetime := parseFlag(c, "for", parseLifetime)
	origin, badOrigin := parseFlag(c, "origin", parseOrigin)
	if err := cmp.Or(badLifetime, badOrigin); err != nil {
		return nil, err
	}
	bans, err := namedBans(c)
	if err != nil {
		return nil, err
	}
	expires, reason := time.Now().Add(lifetime), c.String("reason")
	flagged := func(yield func(userspace.Ban, error) bool) {
		for ban, err := range bans {
			ban.Reason = cmp.Or(reason, ban.Reason)
			if origin != "" { // the ban is now that tool's, on this node
				ban.Origin, ban.Automatic, ban.Node = origin, false, ""
			}
			if lifetime > 0 {
				ban.Expires = &expires
			}
			if !yield(ban, err) {
				return
			}
		}
	}
	// A mistake in the flags, or at the top of a file, is told before anything is asked of the firewall.
	for first, err := range flagged {
		if err != nil {
			return nil, err
		}
		if err := userspace.CheckBan(first); err != nil {
			return nil, usageError{err}
		}
		break
	}
	return flagged, nil
}

func namedBans(c *cli.Context) (banList, error) {
	switch {
	case c.Args().Present() == c.IsSet("file"):
		return nil, misuse(c, "give either an address or --file")
	case c.IsSet("file"):
		return readBanFile(c.String("file"), c.App.Reader)
	}
	prefix, err := parseOperand(c, userspace.ParsePrefix)
	return func(yield func(userspace.Ban, error) bool) { yield(userspace.Ban{Prefix: prefix}, nil) }, err
}

// parseOrigin refuses the empty name that an unset shell variable leaves, with
// which unban would lift the bans of every origin.
func parseOrigin(text string) (string, error) {
	if text == "" {
		return "", errors.New("the name is empty")
	}
	return text, nil
}

func unban(c *cli.Context) (err error) {
	request := userspace.UnbanRequest{All: c.Bool("all")}
	if c.Args().Present() == request.All {
		return misuse(c, "give either an address or --all")
	}
	if request.Origin, err = parseFlag(c, "origin", parseOrigin); err != nil {
		return err
	}
	if !request.All {
		if request.Prefix, err = parseOperand(c, userspace.ParsePrefix); err != nil {
			return err
		}
	}
	result, err := appliance(c).Unban(c.Context, request)
	if err != nil {
		return err
	}
	return show(c, result, func(p *page, result userspace.UnbanResult) {
		p.line("lifted %s", english.Plural(result.Lifted, "ban", ""))
		for _, ban := range result.Remaining {
			p.line("still covered by the ban on %s (origin %s, expires %s)", ban.Prefix, ban.Origin, expiry(ban.Expires))
		}
	})
}

func listBans(c *cli.Context) error {
	list, err := appliance(c).Bans(c.Context)
	if err != nil {
		return err
	}
	if c.Bool("json") && len(list.Bans) > 0 {
		return printBans(c.App.Writer, list.Bans)
	}
	return show(c, list, func(p *page, list userspace.Bans) {
		if len(list.Bans) == 0 {
			p.line("no bans")
			return
		}
		p.row("PREFIX", "SCOPE", "ORIGIN", "EXPIRES", "REASON")
		for _, ban := range list.Bans {
			p.row(ban.Prefix, ban.Scope, ban.Origin, expiry(ban.Expires), cmp.Or(ban.Reason, "-"))
		}
	})
}

// printBans prints the JSON that show would, without ever holding all of it.
func printBans(w io.Writer, bans []userspace.Ban) error {
	output := bufio.NewWriter(w)
	before := "{\n  \"bans\": ["
	for _, ban := range bans {
		encoded, err := json.MarshalIndent(ban, "    ", "  ")
		if err != nil {
			return err
		}
		fmt.Fprint(output, before, "\n    ", printableJSON(encoded))
		before = ","
	}
	fmt.Fprint(output, "\n  ]\n}\n")
	return output.Flush()
}
