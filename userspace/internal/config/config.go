// Package config turns the operator's YAML file into checked, plain data.
//
// A Config has its defaults filled in and its inheritance resolved, and it
// survives encoding/gob unchanged, because the supervisor sends it to the
// engine. Routes share slices with their parents, so treat it as read-only.
package config

import (
	"net/netip"
	"time"
)

// Config is one whole, valid configuration.
type Config struct {
	Interfaces     []Interface
	Engine         Engine
	TrustedProxies []Prefix
	Forwarding     Forwarding
	Firewall       Firewall
	Listeners      []Listener
	Balancers      []Balancer
	// Upstreams holds every upstream by name, those that a route spells as a URL too.
	Upstreams map[string]Upstream
	// Limits holds every route limit by name.
	Limits    map[string]Limit
	AccessLog AccessLog
	// ReadsAuthFields says that some template has {auth.NAME}.
	ReadsAuthFields bool
	Metrics         Metrics

	// Warnings are findings that do not stop the configuration from being used.
	Warnings []Problem
	// Mended are mistakes that would have left a guard open, and that this Config has closed. A start and
	// an upgrade go on with them, so that a site stays up; a check and a reload refuse them.
	Mended Errors
	// Sources is the text that Parse builds this Config from.
	Sources Sources
}

// Sources is a configuration's own text.
type Sources struct {
	// Main is the main file's path as positions show it, and its key in Files.
	Main string
	// Dir is the absolute directory where the main file's relative paths start.
	Dir string
	// Files holds the main file, and each included one under its absolute path.
	Files map[string][]byte
}

// AccessLog says where requests are recorded, and how.
type AccessLog struct {
	Position Position
	Path     string   // absolute; "": off; "-": standard output
	Format   string   // "combined" or "json"; beside a template, it says only how values are escaped
	Template Template // nil for the format's own line
	Redact   []string // query parameters whose values are hidden
}

// Interface is a NIC that gets the XDP program.
type Interface struct {
	Position Position
	Name     string
	Mode     string // "auto", "native" or "generic"
}

// Engine holds the settings of the process that serves connections.
type Engine struct {
	Workers     int           // 0: one for each CPU the process may use
	Driver      string        // "auto", "io_uring" or "epoll"
	User        string        // "": cutwater if that user exists, else nobody
	Memory      int64         // 0: half of what the process may use
	BusyPoll    time.Duration // 0: never spin
	StopTimeout time.Duration // 0: wait for ever
	// DrainTimeout bounds an engine that another has replaced. 0: wait for ever.
	DrainTimeout time.Duration
}

// Prefix is an entry of an address list, with the line that holds it.
type Prefix struct {
	Position Position
	Prefix   netip.Prefix // masked, and never IPv4-mapped
}

// File is a file that the configuration names. Its content is Secrets[Path].
type File struct {
	Position Position
	Path     string // absolute; "" if no file is named
}

// Secrets holds the content of every file of Config.Files, by File.Path.
type Secrets map[string][]byte

// Certificate names a PEM certificate chain and its private key.
type Certificate struct {
	Cert, Key File
}
