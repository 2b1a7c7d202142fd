package routing

import (
	"context"
	"log/slog"
	"net"
	"net/netip"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
)

// A Host is what routes need of the process that they run in. Logger, Budget, Challenge and Log may be nil
// when it is given to New.
type Host struct {
	// Dial connects to an upstream, on the worker that ctx carries.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Worker returns the index of the worker that ctx carries.
	Worker  func(ctx context.Context) int
	Logger  *slog.Logger
	Sources Sources
	// Budget lists what clients hold.
	Budget *budget.Budget
	// Offend asks for a ban. It must not block.
	Offend func(Offence)
	// Abused counts one of report.AbuseKinds against a client. It must not block.
	Abused func(client netip.Addr, kind string)
	// Mishap is Abused for a handshake that failed or stalled as a browser's can.
	Mishap func(client netip.Addr, kind string)
	// Challenge is offered each request under /.well-known/acme-challenge/ ahead of any route, and
	// reports whether it has answered.
	Challenge func(w message.ResponseWriter, r *message.Request) bool
	// Log gets an entry for each request, relayed connection and call.
	Log *accesslog.Log
}

// Sources says what is known about an address. It is asked during requests, from any goroutine.
type Sources interface {
	// Trusted reports whether the address is a proxy that is believed about its clients.
	Trusted(netip.Addr) bool
	// Exempt reports whether limits pass the address by.
	Exempt(netip.Addr) bool
	// Allowed reports whether the address is exempt for another reason than that it is trusted.
	Allowed(netip.Addr) bool
	// Denied reports whether a ban or a list keeps the address out, exemptions considered. It is
	// asked only about clients behind a trusted proxy: a peer was checked when it connected.
	Denied(netip.Addr) bool
}

// An Offence says that a client has reached a limit's ban_after.
type Offence struct {
	Client netip.Addr
	// Limit is a key of config.Config.Limits.
	Limit string
}
