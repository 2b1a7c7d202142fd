// Package explain answers `why --url`. It finds the listener that a URL leads to, and joins the
// firewall's verdict on the connection to the router's account of the request.
package explain

import (
	"fmt"
	"net/netip"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// An Edge is a configuration, and those who enforce it.
type Edge struct {
	Config   *config.Config
	Firewall func(report.Flow) (report.Why, error)
	Router   func(ipc.Inquiry) (ipc.Explanation, error)
}

// Why returns the verdict on a request's connection and, if that leads to an HTTP listener, what the request would meet.
func (e Edge) Why(question report.RequestQuestion) (report.Why, error) {
	r, err := parse(question)
	if err != nil {
		return report.Why{}, err
	}
	flow := question.Flow
	flow.Source, flow.To = flow.Source.Unmap(), flow.To.Unmap()
	listener, note := aim(e.Config, &flow, r)
	why, err := e.Firewall(flow)
	if err != nil {
		return why, err
	}
	if note != "" {
		why.Notes = append(why.Notes, note)
	}
	switch {
	case why.Flow.Protocol != "tcp":
		return why, fmt.Errorf("a request needs tcp, and not the protocol %s", why.Flow.Protocol)
	case why.Balancer != "":
		why.Notes = append(why.Notes, "a balancer takes the connection, so no route sees the request")
	case listener == nil:
	case listener.Protocol != config.ProtocolHTTP:
		why.Notes = append(why.Notes, fmt.Sprintf("the listener %q speaks %s, and reads no HTTP", listener.Name, listener.Protocol))
	default:
		err = e.route(&why, listener, r)
	}
	if err == nil && why.Request != nil && (listener.TLS != nil) != r.secure {
		noteOtherScheme(&why, listener, question.Flow.Port == 0 && flow.Port == r.port && note == "")
	}
	return why, err
}

func (e Edge) route(why *report.Why, listener *config.Listener, r request) error {
	flow := why.Flow
	inquiry := ipc.Inquiry{
		Listener: listener.Name, Secure: listener.TLS != nil, Head: r.head,
		Remote: netip.AddrPortFrom(flow.Source, flow.SourcePort), Local: netip.AddrPortFrom(flow.To, flow.Port),
	}
	if _, err := netip.ParseAddr(r.host); err != nil { // TLS has no name for an address
		inquiry.ServerName = r.host
	}
	explained, err := e.Router(inquiry)
	if err != nil {
		return err
	}
	why.Request, why.Notes = &explained.Request, append(why.Notes, explained.Notes...)
	if listener.ProxyProtocol {
		why.Notes = append(why.Notes, "the listener takes only trusted proxies, so the request is that of a client whom a PROXY header names")
	} else if why.Verdict == report.VerdictDrop {
		withhold(why.Request, "the connection is dropped")
	}
	if tls := listener.TLS; tls != nil {
		if tls.ClientCA.Path != "" {
			why.Notes = append(why.Notes, "the listener asks for a client's certificate; the routes were tried without one")
		}
		if tls.RefusesUnknownNames {
			why.Notes = append(why.Notes, "the handshake fails unless one of the listener's certificates covers the host")
		}
	}
	return nil
}

// noteOtherScheme is for a URL whose scheme is not the listener's. That is a fault only if nothing stands between them.
func noteOtherScheme(why *report.Why, listener *config.Listener, direct bool) {
	scheme := "http"
	if listener.TLS != nil {
		scheme = "https"
	}
	why.Notes = append(why.Notes, fmt.Sprintf("the listener %q speaks %s, so the request was tried as that", listener.Name, scheme))
	if direct && why.Verdict != report.VerdictDrop {
		withhold(why.Request, "the listener speaks "+scheme)
	}
}

// withhold is for a request that does not get as far as its route.
func withhold(request *report.Request, cause string) {
	request.Status, request.Location, request.Answer = 0, "", "none, because "+cause+"; otherwise "+request.Answer
}
