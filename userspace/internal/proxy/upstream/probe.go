package upstream

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// maxProbeBody is how much of an answer is read, so that a short one ends without a reset.
const maxProbeBody = 64 << 10

// A prober checks one member. It runs on across a reload that leaves it equal.
type prober struct {
	health *health
	server *server
	checks config.Health
}

// run probes at once and then at every interval, until ctx ends.
func (p prober) run(ctx context.Context) {
	ticker := time.NewTicker(p.checks.Every)
	defer ticker.Stop()
	for {
		err := p.probe(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			err = fmt.Errorf("health check: %w", err)
		}
		p.health.noteProbe(err, p.checks)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// probe uses a connection of its own: a pooled one would hide a server that accepts no more.
func (p prober) probe(ctx context.Context) error {
	p.server = p.server.probedAs(p.checks.Host)
	return within(ctx, p.checks.Timeout, func(ctx context.Context) error {
		status, err := p.ask(ctx, http.MethodGet)
		if status >= http.StatusBadRequest {
			return fmt.Errorf("status %d", status)
		}
		return err
	})
}

// ask returns a status only if the server speaks HTTP or FastCGI, and the checks have a path.
func (p prober) ask(ctx context.Context, method string) (status int, err error) {
	if p.server.protocol == config.ProtocolRPC {
		return 0, p.server.probeRPC(ctx)
	}
	if p.server.protocol == config.ProtocolTCP {
		conn, err := p.server.openStream(ctx, &Call{probes: true})
		if err == nil {
			conn.Close()
		}
		return 0, err
	}
	x, err := p.server.open(ctx, Call{}, purpose{})
	if err != nil {
		return 0, err
	}
	defer x.carrier.release(false)
	if p.checks.Path == "" {
		return 0, nil
	}

	r := &message.Request{Method: method, Target: []byte(p.checks.Path), Host: p.server.authority()}
	if p.checks.Host != "" {
		r.Host = []byte(p.checks.Host)
	}
	r.Header.Add("User-Agent", "cutwater-health")
	defer context.AfterFunc(ctx, func() { r.Cancel(fmt.Errorf("no answer within %s", p.checks.Timeout)) })()
	reply, err := x.callScript(r, &Call{Params: new(probeParams(p.checks.Path))})
	if err != nil {
		return 0, err
	}
	defer reply.Close()
	_, _ = io.CopyN(io.Discard, reply, maxProbeBody) // the status alone decides
	return reply.Head().Status, nil
}
