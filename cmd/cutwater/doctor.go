package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func doctorCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "doctor",
		Usage:     "check the kernel, privileges, settings and NIC, and print the fix for each fault",
		ArgsUsage: "[NIC]",
		Flags:     []cli.Flag{jsonFlag()},
		Action:    doctor,
	}}
}

func doctor(c *cli.Context) error {
	diagnosis := appliance(c).Doctor(c.Args().First())
	if err := show(c, diagnosis, describeDiagnosis); err != nil || diagnosis.Failures() == 0 {
		return err
	}
	return fmt.Errorf("%s failed; Cutwater would not work here until that is fixed", english.Plural(diagnosis.Failures(), "check", ""))
}

func describeDiagnosis(p *page, diagnosis userspace.Diagnosis) {
	p.row("RESULT", "CHECK", "DETAIL")
	for _, check := range diagnosis.Checks {
		p.row(check.Result, strings.TrimSpace(check.Interface+" "+check.Name), check.Detail)
		if check.Fix != "" {
			p.row("", "", "fix: "+check.Fix)
		}
	}
}
