package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func certificateCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "certificates",
		Usage:  "list the certificates with their end, next ACME order and last error",
		Flags:  []cli.Flag{jsonFlag()},
		Action: listCertificates,
		Subcommands: []*cli.Command{{
			Name:  "renew",
			Usage: "order one host's ACME certificate, or all, now, whatever wait is running",
			Description: "Returns once the new certificates are served. Exits 1 if an order failed. " +
				"The issuer's own limits still apply, also to certificates that were not due.",
			ArgsUsage: "[NAME]",
			Flags:     []cli.Flag{jsonFlag()},
			Action:    renewCertificates,
		}},
	}}
}

func listCertificates(c *cli.Context) error {
	listed, err := appliance(c).Certificates(c.Context)
	if err != nil {
		return err
	}
	return show(c, listed, func(p *page, listed userspace.Certificates) {
		if len(listed.Certificates) == 0 {
			p.line("no certificates")
			return
		}
		p.row("CERTIFICATE", "EXPIRES", "NEXT ORDER", "SOURCE")
		for _, one := range listed.Certificates {
			p.row(strings.Join(one.Names, ","), localTimeOr(one.Expires, "not issued yet"), localTimeOr(one.NextAttempt, "-"), one.Source+" "+one.Location)
		}
		for _, one := range listed.Certificates {
			if one.Error != "" {
				p.line("%s: %s", strings.Join(one.Names, ","), one.Error)
			}
		}
	})
}

func renewCertificates(c *cli.Context) error {
	if c.Args().Present() && c.Args().First() == "" { // an unset shell variable must not order them all
		return misuse(c, "the host's name is empty")
	}
	ordered, err := appliance(c).RenewCertificates(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	err = show(c, ordered, func(p *page, ordered userspace.Certificates) {
		for _, one := range ordered.Certificates {
			if one.Error == "" {
				p.line("%s has a new certificate, which expires at %s", strings.Join(one.Names, ","), localTimeOr(one.Expires, "-"))
			}
		}
	})
	for _, one := range ordered.Certificates {
		if one.Error != "" {
			err = errors.Join(err, fmt.Errorf("%s was not renewed, and its next order is at %s: %s",
				strings.Join(one.Names, ","), localTimeOr(one.NextAttempt, "once"), one.Error))
		}
	}
	return err
}

func localTimeOr(moment *time.Time, otherwise string) string {
	if moment == nil {
		return otherwise
	}
	return moment.Local().Format(time.RFC3339)
}
