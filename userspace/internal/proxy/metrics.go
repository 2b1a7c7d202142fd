package proxy

import (
	"fmt"
	"os"

	"github.com/cutwater/cutwater/userspace/internal/proxy/metrics"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

func (p *process) newMetricsServer() *metrics.Server {
	return metrics.NewServer(metrics.Host{
		// Not through the eventSender, whose events are dropped during the very floods that metrics should show.
		Ask:    func() { go p.link.Send(ipc.Event{Scraped: true}) }, //nolint:errcheck // with no supervisor there is nobody to ask
		Engine: p.figures,
		Logger: p.logger,
	})
}

func (p *process) figures() metrics.Engine {
	return metrics.Engine{Stats: p.stats(), Upstreams: p.reportUpstreams().Upstreams, Routes: p.router.Routes()}
}

// adoptMetricsSockets returns none if the snapshot has no metrics.
func adoptMetricsSockets(snapshot *ipc.Snapshot) (metrics.Listeners, error) {
	address := snapshot.Config.Metrics.Address
	var sockets []*os.File
	for _, descriptor := range snapshot.Sockets[address] {
		socket, err := descriptor.File()
		if err == nil {
			err = ipc.Listen(socket)
		}
		if err != nil {
			return nil, err
		}
		sockets = append(sockets, socket)
	}
	adopted, err := metrics.Adopt(sockets)
	if err != nil {
		return nil, fmt.Errorf("cannot accept on %s: %w", address, err)
	}
	return adopted, nil
}
