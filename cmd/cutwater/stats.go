package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/cutwater/cutwater/userspace"
)

func statsCommand() *cli.Command {
	return &cli.Command{
		Name:   "stats",
		Usage:  "print the counters and the use of the BPF maps",
		Flags:  []cli.Flag{jsonFlag()},
		Action: stats,
	}
}

func stats(c *cli.Context) error {
	stats, err := appliance(c).Stats(c.Context)
	if err != nil {
		return err
	}
	return show(c, stats, func(p *page, stats userspace.Stats) {
		describeTotals(p, stats)
		describeDrops(p, stats)
		describeDatapath(p, stats)
	})
}

func describeTotals(p *page, stats userspace.Stats) {
	packets := stats.Packets
	p.row("packets", countList{{packets.Received, "received"}, {packets.Passed, "passed"}, {packets.Dropped, "dropped"},
		{packets.Forwarded, "forwarded"}, {packets.Answered, "answered"}})
	if n := stats.Connections; n != nil {
		p.row("connections", countList{{n.Accepted, "accepted"}, {n.Open, "open"}, {n.Denied, "denied"}, {n.Limited, "limited"}, {n.Panics, "panicked"}})
		p.row("workers", countList{{n.EngagedWorkers, "engaged"}})
	}
	if n := stats.Budget; n != nil {
		p.row("memory", fmt.Sprintf("%s of %s, %s", humanize.IBytes(n.Memory.Used), humanize.IBytes(n.Memory.Limit), countList{{n.Memory.Shed, "shed"}}))
		p.row("descriptors", fmt.Sprintf("%s of %s, %s", humanize.Comma(int64(n.Descriptors.Used)), humanize.Comma(int64(n.Descriptors.Limit)), countList{{n.Descriptors.Shed, "shed"}}))
		if n.Refused > 0 {
			p.row("over a share", countList{{n.Refused, "refused"}})
		}
	}
	if n := stats.TCP; n != nil && n.Connections > 0 {
		p.row("tcp", countList{{n.Connections, "connections"}, {n.Open, "open"}, {n.Refused, "refused"}, {n.Unrouted, "unrouted"},
			{n.Limited, "limited"}, {n.Failed, "failed upstream"}, {n.BytesSent, "bytes sent"}, {n.BytesReceived, "bytes received"}})
	}
	if n := stats.RPC; n != nil && n.Connections > 0 {
		p.row("rpc", countList{{n.Connections, "connections"}, {n.Open, "open"}, {n.Calls, "calls"}, {n.Refused, "refused"},
			{n.Unrouted, "unrouted"}, {n.Limited, "limited"}, {n.Failed, "failed upstream"}})
	}
	if n := stats.RDMA; n != nil && n.Dialed+n.Accepted+n.Failed > 0 {
		p.row("rdma", countList{{n.Dialed, "dialed"}, {n.Accepted, "accepted"}, {n.Open, "open"}, {n.Failed, "failed to connect"},
			{n.BytesSent, "bytes sent"}, {n.BytesReceived, "bytes received"}})
	}
	if n := stats.Hub; n != nil && n.Subscribers+n.Published > 0 {
		p.row("hub", countList{{n.Channels, "channels"}, {n.Subscribers, "subscribers"}, {n.Published, "published"},
			{n.Dropped, "dropped as slow"}, {n.HistoryBytes, "bytes of history"}})
	}
	describeLoss(p, "lost bans", stats.Lost.Bans)
	describeLoss(p, "lost marks", stats.Lost.Marks)
	n := stats.HTTP
	if n == nil {
		p.row("requests", "unknown: no engine runs")
		return
	}
	p.row("requests", countList{{n.Requests, "received"}, {n.Limited, "limited"}, {n.Denied, "denied"},
		{n.Refused, "refused"}, {n.UpstreamErrors, "failed upstream"}})
	var classes countList
	for _, class := range slices.Sorted(maps.Keys(n.Responses)) {
		classes = append(classes, count{n.Responses[class], "× " + class})
	}
	p.row("responses", classes)
	var abuse countList
	for _, kind := range slices.Sorted(maps.Keys(stats.Abuse)) {
		if stats.Abuse[kind] > 0 {
			abuse = append(abuse, count{stats.Abuse[kind], "× " + kind})
		}
	}
	if len(abuse) > 0 {
		p.row("abuse", abuse)
	}
	if n.LogLinesLost > 0 {
		p.row("access log", countList{{n.LogLinesLost, "lines lost"}})
	}
}

func describeLoss(p *page, title string, n userspace.Loss) {
	if n != (userspace.Loss{}) {
		p.row(title, countList{{n.Backlog, "in a backlog"}, {n.Rate, "over the rate"}, {n.Refused, "refused"}})
	}
}

// describeDrops lists the reasons, and the lists, rules and limits, that met a packet.
func describeDrops(p *page, stats userspace.Stats) {
	reasons := slices.DeleteFunc(slices.Sorted(maps.Keys(stats.Drops)), func(reason string) bool {
		return stats.Drops[reason] == 0 && stats.Observed[reason] == 0
	})
	if len(reasons) > 0 {
		p.table("REASON", "DROPPED", "OBSERVED")
	}
	for _, reason := range reasons {
		p.row(reason, stats.Drops[reason], stats.Observed[reason])
	}
	if len(stats.Hits) > 0 {
		p.table("DECIDED BY", "KIND", "PACKETS")
	}
	for _, hit := range stats.Hits {
		p.row(hit.Name, hit.Kind, hit.Packets)
	}
}

func describeDatapath(p *page, stats userspace.Stats) {
	if len(stats.Interfaces) > 0 {
		p.table("INTERFACE", "PACKETS", "BYTES")
	}
	for _, nic := range stats.Interfaces {
		p.row(nic.Name, nic.Packets, humanize.IBytes(nic.Bytes))
	}
	if len(stats.Balancers) > 0 {
		p.table("BALANCER", "SERVER", "STATE", "FLOWS", "PACKETS", "BYTES")
	}
	for _, balancer := range stats.Balancers {
		for _, server := range balancer.Servers {
			p.row(balancer.Name, server.Server, server.State, server.Flows, server.Packets, humanize.IBytes(server.Bytes))
		}
	}
	if len(stats.Maps) > 0 {
		p.table("MAP", "TYPE", "ENTRIES", "CAPACITY", "MEMORY")
	}
	for _, table := range stats.Maps {
		p.row(table.Name, table.Type, table.Entries, table.Capacity, humanize.IBytes(table.Bytes))
	}
}

// A countList prints as "3 passed, 1 dropped".
type countList []count

type count struct {
	number uint64
	of     string
}

func (l countList) String() string {
	words := make([]string, len(l))
	for i, count := range l {
		words[i] = humanize.Comma(int64(count.number)) + " " + count.of
	}
	return strings.Join(words, ", ")
}
