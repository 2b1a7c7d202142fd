package report

import "net/netip"

// ReloadRequest asks for a reload that needs no confirmation.
type ReloadRequest struct {
	// Force applies a file that was rolled back, or that would cut off SSH.
	Force bool `json:"force"`
	// Sessions are the caller's own.
	Sessions []SSHSession `json:"sessions"`
}

// SSHSession is the connection by which an operator has logged in. Its addresses have
// no zone, and are never IPv4-mapped.
type SSHSession struct {
	Client netip.AddrPort `json:"client"`
	Server netip.AddrPort `json:"server"`
}
