package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func upstreamCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "upstreams",
		Usage:  "list the upstreams' servers with their health and load",
		Flags:  []cli.Flag{jsonFlag()},
		Action: listUpstreams,
	}, {
		Name:        "drain",
		Usage:       "send a server no new requests",
		Description: "NAME and SERVER are as `cutwater upstreams` lists them. Requests in flight finish.",
		ArgsUsage:   "NAME SERVER",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "wait", Usage: "wait up to `DURATION` for the requests in flight, and exit 1 if some remain"},
			jsonFlag(),
		},
		Action: drainServer,
	}, {
		Name:      "enable",
		Usage:     "send a drained server requests again",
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
	if len(all.Upstreams) == 0 {
		p.line("no upstreams")
		return
	}
	var remarks []string
	p.row("NAME", "SERVER", "STATE", "WEIGHT", "ACTIVE", "REQUESTS", "FAILURES", "TRANSPORT")
	for _, upstream := range all.Upstreams {
		for _, server := range upstream.Servers {
			p.row(upstream.Name, server.Server, serverState(server), server.Weight, server.Active, server.Requests, server.Failures, server.Transport)
			if server.Fallback != "" {
				remarks = append(remarks, fmt.Sprintf("%s: %s is reached over TCP: %s", upstream.Name, server.Server, server.Fallback))
			}
			if !server.Healthy {
				remarks = append(remarks, fmt.Sprintf("%s: %s is down: %s", upstream.Name, server.Server, server.Error))
			}
		}
	}
	for _, remark := range remarks {
		p.line("%s", remark)
	}
}

func describeServer(p *page, server userspace.UpstreamServer) {
	p.line("%s is %s, with %s in flight", server.Server, serverState(server), english.Plural(int(server.Active), "request", ""))
}

func serverState(server userspace.UpstreamServer) string {
	switch {
	case server.Drained && server.Active > 0:
		return "draining"
	case server.Drained:
		return "drained"
	case server.Healthy:
		return "up"
	}
	return "down"
}
