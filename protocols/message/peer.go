package message

import (
	"context"
	"crypto/tls"
	"net/netip"
	"sync/atomic"
)

// A Peer describes the connection that requests arrive on. They share it, and never change its fields.
type Peer struct {
	// Remote and Local are never IPv4-mapped. On a Unix socket they are zero.
	Remote, Local netip.AddrPort
	// TLS is nil on a plain connection.
	TLS *tls.ConnectionState
	// Context carries the connection's worker. It does not end with the connection.
	Context context.Context
	// MakeRoom lets so many more bodies lie unread, or fewer. It is nil unless they share a window.
	MakeRoom func(bodies int)

	attached atomic.Pointer[Attachment]
	lent     [purposes]atomic.Int32
}

// An Attachment is what a handler keeps from one request of a connection to the next.
type Attachment interface {
	// ConnectionEnded is called once. Handlers of the connection may still be running.
	ConnectionEnded()
}

// ended takes the attachment's place when the connection is over.
var ended = new(Attachment)

// Attach gives the connection a, unless it has an attachment already, and returns the one that it
// has. It returns nil if the connection has ended. Any goroutine may call it.
func (p *Peer) Attach(a Attachment) Attachment {
	p.attached.CompareAndSwap(nil, &a)
	return p.Attachment()
}

// Attachment returns nil if nothing is attached, or if the connection has ended.
func (p *Peer) Attachment() Attachment {
	if a := p.attached.Load(); a != nil {
		return *a
	}
	return nil
}

// End is for the server to call when the connection is over.
func (p *Peer) End() {
	if a := p.attached.Swap(ended); a != nil && a != ended {
		(*a).ConnectionEnded()
	}
}
