package proxy

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

func (p *process) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network == config.RDMA {
		return p.rdma.Dial(ctx, address)
	}
	return p.engine.DialContext(ctx, network, address)
}

// openRDMA adds a listener for each RDMA address. A new one that cannot be opened fails a reload. It does
// not fail an engine's start, since the rest should serve and the engine before may still hold the port.
func (p *process) openRDMA(wanted []config.Listener, listeners map[config.Address]*listener) error {
	for _, settings := range wanted {
		for _, address := range settings.Addresses {
			if !address.IsRDMA() {
				continue
			}
			if kept := p.listeners[address]; kept != nil {
				listeners[address] = kept
				continue
			}
			l := p.newListener()
			l.rdma, listeners[address] = p.rdma.Listen(address.Address), l
			if err := l.rdma.Problem(); err != nil && p.configured && !p.onlyWeHold(address.Endpoints()[0]) {
				return fmt.Errorf("%s: %w", settings.Position, err)
			}
		}
	}
	return nil
}

// onlyWeHold reports whether all that keeps an endpoint from opening is a listener of ours, as when a
// reload goes from one device to all, or back.
func (p *process) onlyWeHold(wanted netip.AddrPort) bool {
	for address, l := range p.listeners {
		if l.rdma == nil || l.rdma.Problem() != nil {
			continue
		}
		held := address.Endpoints()[0]
		if held.Port() == wanted.Port() && (held.Addr().IsUnspecified() || wanted.Addr().IsUnspecified()) {
			// The kernel's error does not tell such a clash from a wrong address, so any other port is tried.
			trial := p.rdma.Listen(netip.AddrPortFrom(wanted.Addr(), 0).String())
			defer trial.Close()
			return trial.Problem() == nil
		}
	}
	return false
}

func (p *process) describeRDMA(r *ipc.Report) {
	var unopened []report.Warning
	for _, l := range p.listeners {
		if l.rdma == nil {
			continue
		}
		if err := l.rdma.Problem(); err != nil {
			unopened = append(unopened, report.Warning{Code: "rdma_listener", Message: err.Error()})
		}
	}
	slices.SortFunc(unopened, func(a, b report.Warning) int { return strings.Compare(a.Message, b.Message) })
	r.Unopened = len(unopened)
	r.Warnings = slices.Concat(r.Warnings, unopened, p.routing.Pools.Warnings())
}
