package main

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "explain the verdict that a new connection would get",
		ArgsUsage: "ADDR",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "to", Usage: "the destination `ADDR`", DefaultText: "the first listener's"},
			&cli.StringFlag{Name: "port", Usage: "the destination port `N`", DefaultText: "the first listener's"},
			&cli.StringFlag{Name: "source-port", Usage: "the source port `N`"},
			&cli.StringFlag{Name: "protocol", Usage: "the `PROTOCOL`: tcp, udp, icmp or a number", DefaultText: "tcp"},
			&cli.StringFlag{Name: "interface", Usage: "the `NIC` that it arrives on", DefaultText: "the first of interfaces"},
			jsonFlag(),
		},
		Action: why,
	}
}

func why(c *cli.Context) error {
	flow := userspace.Flow{Interface: c.String("interface")}
	var mistakes [5]error
	flow.Source, mistakes[0] = parseOperand(c, parseAddress)
	flow.To, mistakes[1] = parseFlag(c, "to", parseAddress)
	flow.Port, mistakes[2] = parseFlag(c, "port", parsePort)
	flow.SourcePort, mistakes[3] = parseFlag(c, "source-port", parsePort)
	flow.Protocol, mistakes[4] = parseFlag(c, "protocol", parseProtocol)
	if err := cmp.Or(mistakes[:]...); err != nil {
		return err
	}
	if flow.To.IsValid() && flow.To.Is4() != flow.Source.Is4() {
		return misuse(c, "%s cannot send to %s, which is of the other address family", flow.Source, flow.To)
	}
	answer, err := appliance(c).Why(c.Context, flow)
	if err != nil {
		return err
	}
	return show(c, answer, describeWhy)
}

func describeWhy(p *page, answer userspace.Why) {
	p.row("flow", fmt.Sprintf("%s from %s to %s", answer.Flow.Protocol, answer.Address, destination(answer.Flow)))
	p.row("verdict", answer.Verdict)
	if answer.Reason != "" {
		p.row("reason", answer.Reason)
	}
	if answer.Name != "" && answer.Reason != "ban" {
		p.row("decided by", place(answer.Name, answer.File, answer.Line))
	}
	if answer.Server != "" {
		p.row("server", answer.Server)
	}
	if answer.Ban != nil {
		describeCoveringBan(p, answer)
	}
	for _, match := range answer.Observed {
		p.row("observed", fmt.Sprintf("would drop as %s: %s", match.Reason, place(match.Name, match.File, match.Line)))
	}
	for _, note := range answer.Notes {
		p.row("note", note)
	}
}

func place(name, file string, line int) string {
	switch {
	case file == "":
		return name
	case line == 0:
		return name + " in " + file
	}
	return fmt.Sprintf("%s at %s:%d", name, file, line)
}

func describeCoveringBan(p *page, answer userspace.Why) {
	ban := answer.Ban
	label := "ban"
	if answer.Reason != "ban" {
		label = "ban (no effect)"
	}
	p.row(label, fmt.Sprintf("%s, scope %s, origin %s, expires %s", ban.Prefix, ban.Scope, ban.Origin, expiry(ban.Expires)))
	if ban.Reason != "" {
		p.row("banned for", ban.Reason)
	}
}

func destination(flow userspace.Flow) string {
	switch named := flow.To.IsValid() && !flow.To.IsUnspecified(); {
	case named && flow.Port != 0:
		return netip.AddrPortFrom(flow.To, flow.Port).String()
	case named:
		return flow.To.String()
	case flow.Port != 0:
		return fmt.Sprint("port ", flow.Port)
	}
	return "this host"
}
