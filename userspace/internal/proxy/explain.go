package proxy

import (
	"context"
	"log/slog"

	"github.com/cutwater/cutwater/loader/lists"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// explain answers a command beside the others, which must not wait for a disk. The table is nil before the first snapshot.
func (p *process) explain(ctx context.Context, table *web.Table, command ipc.Command) {
	answer := ipc.Event{ID: command.ID}
	if table == nil {
		answer.Error = "the engine has no configuration yet"
	} else if explained, err := table.Explain(ctx, *command.Explain, web.LiveLimits); err != nil {
		answer.Error = err.Error()
	} else {
		answer.Explanation = &explained
	}
	_ = p.link.Send(answer) // the next command meets a broken link too
}

// Explain says what a request would meet in an engine that had just started with this configuration and
// these lists. It runs in the caller's process, and opens no socket.
func Explain(ctx context.Context, c *config.Config, secrets config.Secrets, table *lists.Table, roles lists.Roles, inquiry ipc.Inquiry) (ipc.Explanation, error) {
	sources := newGate(nil)
	sources.lists.Store(&sharedLists{table, roles})
	shared := routing.New(routing.Host{Sources: sources, Logger: slog.New(slog.DiscardHandler)})
	defer shared.Close()
	router := web.New(shared)
	defer router.Close()
	upstreams, err := shared.Build(c, secrets)
	if err != nil {
		return ipc.Explanation{}, err
	}
	routes, err := router.Compile(c, secrets, upstreams)
	if err != nil {
		return ipc.Explanation{}, err
	}
	return routes.Explain(ctx, inquiry, web.UnknownLimits)
}
