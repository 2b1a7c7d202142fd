package main

import (
	"errors"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func statusCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "status",
		Usage:  "say what runs and in which mode; exits 0 only if all is ready",
		Flags:  []cli.Flag{&cli.StringFlag{Name: "wait", Usage: "wait up to `DURATION` for the daemon to start and be ready"}, jsonFlag()},
		Action: status,
	}, statsCommand(), topCommand()}
}

func status(c *cli.Context) error {
	wait, err := parseFlag(c, "wait", userspace.ParseDuration)
	if err != nil {
		return err
	}
	status, err := appliance(c).Status(c.Context, wait)
	if err != nil {
		return err
	}
	if err := show(c, status, describeStatus); err != nil || status.Ready {
		return err
	}
	return errors.New("not ready: a listener does not accept or an interface is not attached; see the warnings and the daemon's log")
}

func describeStatus(p *page, status userspace.Status) {
	state := "ready"
	if !status.Ready {
		state = "not ready"
	}
	p.line("cutwater %s is %s (pid %d)", status.Version, state, status.PID)
	if engine := status.Engine; engine.PID != 0 {
		p.line("engine: %s on %s (pid %d)", english.Plural(engine.Workers, "worker", ""), engine.Driver, engine.PID)
		if engine.SteeringReason == "" {
			p.line("steering: by %s", engine.Steering)
		} else {
			p.line("steering: by %s (%s)", engine.Steering, engine.SteeringReason)
		}
	} else {
		p.line("engine: not running")
	}
	if len(status.Interfaces) > 0 {
		p.table("INTERFACE", "MODE")
	}
	for _, nic := range status.Interfaces {
		switch {
		case nic.Waiting != "":
			p.row(nic.Name, nic.Mode+" (waiting)")
		case nic.RenamedFrom != "":
			p.row(nic.Name, nic.Mode+" (renamed from "+nic.RenamedFrom+")")
		default:
			p.row(nic.Name, nic.Mode)
		}
	}
	if len(status.Listeners) > 0 {
		p.table("LISTENER", "ADDRESS")
	}
	for _, listener := range status.Listeners {
		if listener.Waiting != "" {
			listener.Address += " (waiting)" // a warning has the cause
		}
		p.row(listener.Name, listener.Address)
	}
	if len(status.Balancers) > 0 {
		p.table("BALANCER", "ADDRESS", "PROTOCOL", "FORWARD", "SERVERS", "IN USE")
	}
	for _, balancer := range status.Balancers {
		p.row(balancer.Name, balancer.Address, balancer.Protocol, balancer.Forward, balancer.Servers, balancer.InUse)
	}
	if len(status.Certificates) > 0 {
		p.table("CERTIFICATE", "SOURCE", "EXPIRES")
	}
	for _, certificate := range status.Certificates {
		expires := "not issued yet"
		if certificate.Expires != nil {
			expires = certificate.Expires.Local().Format(time.RFC3339)
		}
		p.row(strings.Join(certificate.Names, ","), certificate.Source+" "+certificate.Location, expires)
	}
	if len(status.Warnings) > 0 {
		p.table("WARNING", "DETAIL")
	}
	for _, warning := range status.Warnings {
		p.row(warning.Code, warning.Message)
	}
}
