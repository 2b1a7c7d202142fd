package main

import (
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func upgradeCommand() *cli.Command {
	return &cli.Command{
		Name:        "upgrade",
		Usage:       "switch the daemon to the binary now on disk",
		Description: "The new binary is tried first. If it fails, the old one goes on serving. The configuration in force stays.",
		Flags:       []cli.Flag{jsonFlag()},
		Action:      upgrade,
	}
}

func upgrade(c *cli.Context) error {
	result, err := appliance(c).Upgrade(c.Context)
	if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		warn(c, warning.Message)
	}
	return show(c, result, func(p *page, result userspace.UpgradeResult) {
		p.line("upgraded from %s to %s", result.From, result.To)
	})
}
