package main

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "explain the verdict that a new connection would get, and what a request would meet",
		ArgsUsage: "ADDR",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "to", Usage: "the destination `ADDR`", DefaultText: "the first listener's"},
			&cli.StringFlag{Name: "port", Usage: "the destination port `N`", DefaultText: "the first listener's"},
			&cli.StringFlag{Name: "source-port", Usage: "the source port `N`"},
			&cli.StringFlag{Name: "protocol", Usage: "the `PROTOCOL`: tcp, udp, icmp or a number", DefaultText: "tcp"},
			&cli.StringFlag{Name: "interface", Usage: "the `NIC` that it arrives on", DefaultText: "the first of interfaces"},
			&cli.StringFlag{Name: "url", Usage: "also explain a request for this `URL`"},
			&cli.StringFlag{Name: "method", Usage: "the request's `METHOD`", DefaultText: "GET"},
			&cli.GenericFlag{Name: "header", Usage: "a `FIELD` of the request, as \"Name: value\"; may be repeated", Value: new(fieldList)},
			configFlag("", "go by this configuration `FILE`, and ask no daemon"),
			jsonFlag(),
		},
		Action: why,
	}
}

// A fieldList is a flag that may be repeated, and that does not split its values at commas.
type fieldList []string

func (l *fieldList) String() string { return strings.Join(*l, "\n") }

func (l *fieldList) Set(field string) error {
	*l = append(*l, field)
	return nil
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
	question := userspace.RequestQuestion{Flow: flow, URL: c.String("url"), Method: c.String("method"), Headers: *c.Generic("header").(*fieldList)}
	if c.IsSet("url") {
		if err := userspace.CheckRequest(question); err != nil {
			return usageError{err}
		}
	} else if c.IsSet("method") || c.IsSet("header") {
		return misuse(c, "--method and --header need --url")
	}
	answer, err := askWhy(c, question)
	if err != nil {
		return err
	}
	return show(c, answer, describeWhy)
}

func askWhy(c *cli.Context, question userspace.RequestQuestion) (userspace.Why, error) {
	switch {
	case c.IsSet("config"):
		return userspace.WhyByFile(c.Context, c.String("config"), question)
	case question.URL != "":
		return appliance(c).WhyRequest(c.Context, question)
	}
	return appliance(c).Why(c.Context, question.Flow)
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
	if answer.Request != nil {
		describeRequest(p, answer.Request)
	}
	for _, note := range answer.Notes {
		p.row("note", note)
	}
}

func describeRequest(p *page, request *userspace.Request) {
	p.row("listener", request.Listener)
	for _, step := range request.Steps {
		parts := []string{place(step.Name, step.File, step.Line), step.Outcome, step.Detail}
		p.row(step.Stage, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
	}
	if request.Target != "" {
		p.row("target", request.Target)
	}
	p.row("answer", request.Answer)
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
