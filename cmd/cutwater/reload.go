package main

import (
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func reload(c *cli.Context) error {
	within, err := parseFlag(c, "confirm-within", parseWindow)
	if err != nil {
		return err
	}
	var result userspace.ReloadResult
	switch {
	case within > 0:
		result, err = appliance(c).ReloadUnconfirmed(c.Context, within)
	case c.Bool("force"):
		result, err = appliance(c).ReloadForced(c.Context)
	default:
		result, err = appliance(c).Reload(c.Context)
	}
	if err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		warn(c, warning.Message)
	}
	return show(c, result, func(p *page, result userspace.ReloadResult) {
		if result.ConfirmBy == nil {
			p.line("reloaded")
		} else {
			p.line("reloaded; run `cutwater confirm` from a new connection, or it is rolled back %s", expiry(result.ConfirmBy))
		}
	})
}

func parseWindow(text string) (time.Duration, error) {
	window, err := userspace.ParseDuration(text)
	if err == nil && (window <= 0 || window > 24*time.Hour) {
		err = fmt.Errorf("%q is not above zero and at most 24h; try 60s", text)
	}
	return window, err
}

func confirm(c *cli.Context) error {
	if err := appliance(c).Confirm(c.Context); err != nil {
		return err
	}
	return show(c, "confirmed", func(p *page, outcome string) { p.line("%s", outcome) })
}
