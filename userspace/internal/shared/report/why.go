package report

import (
	"net/netip"
	"time"
)

// Flow is a new connection to ask about. Only Source is needed: the rest
// defaults to the first listener.
type Flow struct {
	Source     netip.Addr `json:"source"`
	SourcePort uint16     `json:"source_port"`
	To         netip.Addr `json:"to"`
	Port       uint16     `json:"port"`
	// Protocol is "tcp", "udp", "icmp" or a protocol's number.
	Protocol string `json:"protocol"`
	// Interface is the NIC that it arrives on: by default the configuration's first.
	Interface string `json:"interface"`
}

// The verdicts on a Flow.
const (
	VerdictPass    = "pass"
	VerdictDrop    = "drop"
	VerdictForward = "forward"
)

// Why is the verdict that a Flow would get, and what lies behind it.
type Why struct {
	Address netip.Addr `json:"address"`
	Verdict string     `json:"verdict"`
	// Reason is a key of Stats.Drops, or empty for a flow that passes.
	Reason string `json:"reason"`
	// Name is what decided: a ban's origin, or the name of a list, rule, limit or balancer.
	// File and Line say where: for a feed, in its own file or URL.
	Name    string     `json:"name"`
	File    string     `json:"file"`
	Line    int        `json:"line"`
	Expires *time.Time `json:"expires"`
	// Balancer is the one that the flow reaches, and Server its choice. Each may be empty.
	Balancer string `json:"balancer"`
	Server   string `json:"server"`
	// Ban is the ban that drops the flow or, if it passes, one that covers its
	// source to no effect: the source is exempt, the port is not a listener's, or
	// bans are only observed.
	Ban *Ban `json:"ban"`
	// Observed lists what would have dropped the flow, were it not only observed.
	Observed []Match `json:"observed"`
	// Notes are sentences for the operator, such as that a rule depends on what the
	// question left open.
	Notes []string `json:"notes"`
	// Flow is the question, with its defaults filled in.
	Flow Flow `json:"flow"`
	// Request is nil unless the question has a URL that leads to an HTTP listener.
	Request *Request `json:"request,omitempty"`
}

// Match is a ban, a list's entry, a rule or a limit that fits a Flow. Its fields
// mean what they do in Why.
type Match struct {
	Reason string `json:"reason"`
	Name   string `json:"name"`
	File   string `json:"file"`
	Line   int    `json:"line"`
}
