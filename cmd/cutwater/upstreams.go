package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func upstreamCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "upstreams",
		Usage:  "list the upstreams' and balancers' servers with their health and load",
		Flags:  []cli.Flag{jsonFlag()},
		Action: listUpstreams,
	}, {
		Name:        "drain",
		Usage:       "send a server no new requests or flows",
		Description: "NAME and SERVER are as `cutwater upstreams` lists them. Requests in flight finish, and flows keep their server.",
		ArgsUsage:   "NAME SERVER",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "wait", Usage: "wait up to `DURATION` for the requests or flows in flight, and exit 1 if some remain"},
			jsonFlag(),
		},
		Action: drainServer,
	}, {
		Name:      "enable",
		Usage:     "send a drained server requests or flows again",
		ArgsUsage: "NAME SERVER",
		Flags:     []cli.Flag{jsonFlag()},
		Action:    enableServer,
	}}
}

func listUpstreams(c *cli.Context) error {
	upstreams, err := appliance(c).Upstreams(c.Context)
	if err != nil {
		return err
	}
	return show(c, upstreams, describeUpstreams)
}

func drainServer(c *cli.Context) error {
	wait, err := parseFlag(c, "wait", userspace.ParseDuration)
	if err != nil {
		return err
	}
	server, err := appliance(c).Drain(c.Context, c.Args().Get(0), c.Args().Get(1), wait)
	if err != nil {
		return err
	}
	if err := show(c, server, describeServer); err != nil {
		return err
	}
	if c.IsSet("wait") && server.Active > 0 {
		return fmt.Errorf("%s is still busy after %s; it stays drained, so run this again to wait longer", server.Server, wait)
	}
	return nil
}

func enableServer(c *cli.Context) error {
	server, err := appliance(c).Enable(c.Context, c.Args().Get(0), c.Args().Get(1))
	if err != nil {
		return err
	}
	return show(c, server, describeServer)
}

func describeUpstreams(p *page, all userspace.Upstreams) {
	if len(all.Upstreams)+len(all.Balancers) == 0 {
		p.line("no upstreams")
		return
	}
	if len(all.Upstreams) > 0 {
		p.row("NAME", "SERVER", "STATE", "WEIGHT", "ACTIVE", "REQUESTS", "FAILURES", "TRANSPORT")
	}
	for _, upstream := range all.Upstreams {
		for _, server := range upstream.Servers {
			p.row(upstream.Name, server.Server, serverState(server), server.Weight, server.Active, server.Requests, server.Failures, server.Transport)
		}
	}
	if slices.ContainsFunc(all.Upstreams, func(u userspace.Upstream) bool { return u.Queue != nil }) {
		p.table("QUEUE", "MAX REQUESTS", "LENGTH", "WAITING", "REFUSED", "TIMED OUT")
	}
	for _, upstream := range all.Upstreams {
		if q := upstream.Queue; q != nil {
			p.row(upstream.Name, q.MaxRequests, q.Length, q.Waiting, q.Refused, q.TimedOut)
		}
	}
	if len(all.Balancers) > 0 {
		p.table("BALANCER", "SERVER", "STATE", "WEIGHT", "FLOWS", "PACKETS", "BYTES", "FORWARD")
	}
	for _, balancer := range all.Balancers {
		for _, server := range balancer.Servers {
			p.row(balancer.Name, server.Server, serverState(server), server.Weight, server.Active, server.Packets, humanize.IBytes(server.Bytes), server.Transport)
		}
	}
	for _, group := range slices.Concat(all.Upstreams, all.Balancers) {
		for _, server := range group.Servers {
			if server.Fallback != "" {
				p.line("%s: %s is reached over TCP: %s", group.Name, server.Server, server.Fallback)
			}
			if !server.Healthy {
				p.line("%s: %s is down: %s", group.Name, server.Server, server.Error)
			}
		}
	}
}

func describeServer(p *page, server userspace.UpstreamServer) {
	load := "request"
	if server.Forwarded != nil {
		load = "flow"
	}
	p.line("%s is %s, with %s in flight", server.Server, serverState(server), english.Plural(int(server.Active), load, ""))
}

func serverState(server userspace.UpstreamServer) string {
	switch {
	case server.Drained && server.Active > 0:
		return "draining"
	case server.Drained:
		return "drained"
	case !server.Healthy:
		return "down"
	case server.Standby:
		return "standby"
	case server.Backup:
		return "backup"
	}
	return "up"
}
