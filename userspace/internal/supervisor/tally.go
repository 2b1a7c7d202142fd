package supervisor

import (
	"encoding/json"
	"io"
	"os"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

const maxTally = 4 << 20

// tallies keeps the counters of the engines that reloads have replaced, so that stats goes on from them.
type tallies struct {
	mutex    sync.Mutex
	draining map[*engineProcess]*ipc.Report // as they stood when each was replaced
	ended    ipc.Report
}

// follow notes the counters of an engine that is about to be replaced, and has it send its final ones
// when it ends. They come by a pipe, which outlasts the link. A failure costs only counts.
func (t *tallies) follow(engine *engineProcess) {
	t.mutex.Lock()
	followed := t.draining[engine] != nil // by a reload that then failed
	t.mutex.Unlock()
	if followed {
		return
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return
	}
	defer theirs.Close()
	answer, err := engine.call(ipc.Command{Report: true, Tally: ipc.Pass(theirs)}, reportTimeout)
	if err != nil || answer.Report == nil {
		ours.Close()
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.draining == nil {
		t.draining = map[*engineProcess]*ipc.Report{}
	}
	t.draining[engine] = answer.Report
	go t.awaitFinal(engine, ours)
}

// refresh is for the last moment before a followed engine yields, since it has served on meanwhile.
func (t *tallies) refresh(engine *engineProcess) {
	counted, err := engine.report()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if err == nil && t.draining[engine] != nil {
		t.draining[engine] = counted
	}
}

func (t *tallies) awaitFinal(engine *engineProcess, pipe *os.File) {
	defer pipe.Close()
	final := new(ipc.Report)
	err := json.NewDecoder(io.LimitReader(pipe, maxTally)).Decode(final)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if err != nil {
		final = t.draining[engine] // it was killed
	}
	addCounters(&t.ended, final)
	delete(t.draining, engine)
}

// addTo adds the earlier engines' counters to the serving one's report.
func (t *tallies) addTo(sum *ipc.Report, serving *engineProcess) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	addCounters(sum, &t.ended)
	for engine, counted := range t.draining {
		if engine != serving {
			addCounters(sum, counted)
		}
	}
}

// addCounters leaves alone what describes the present, such as open connections.
func addCounters(sum, r *ipc.Report) {
	for to, count := range map[*uint64]uint64{
		&sum.HTTP.Requests: r.HTTP.Requests, &sum.HTTP.Limited: r.HTTP.Limited, &sum.HTTP.Denied: r.HTTP.Denied,
		&sum.HTTP.Refused: r.HTTP.Refused, &sum.HTTP.UpstreamErrors: r.HTTP.UpstreamErrors, &sum.HTTP.LogLinesLost: r.HTTP.LogLinesLost,

		&sum.Connections.Accepted: r.Connections.Accepted, &sum.Connections.Denied: r.Connections.Denied,
		&sum.Connections.Limited: r.Connections.Limited, &sum.Connections.Panics: r.Connections.Panics,

		&sum.TCP.Connections: r.TCP.Connections, &sum.TCP.Refused: r.TCP.Refused, &sum.TCP.Unrouted: r.TCP.Unrouted,
		&sum.TCP.Limited: r.TCP.Limited, &sum.TCP.Failed: r.TCP.Failed,
		&sum.TCP.BytesSent: r.TCP.BytesSent, &sum.TCP.BytesReceived: r.TCP.BytesReceived,

		&sum.RPC.Connections: r.RPC.Connections, &sum.RPC.Calls: r.RPC.Calls, &sum.RPC.Refused: r.RPC.Refused,
		&sum.RPC.Unrouted: r.RPC.Unrouted, &sum.RPC.Limited: r.RPC.Limited, &sum.RPC.Failed: r.RPC.Failed,

		&sum.Budget.Memory.Shed: r.Budget.Memory.Shed, &sum.Budget.Descriptors.Shed: r.Budget.Descriptors.Shed,
		&sum.Budget.Refused: r.Budget.Refused,

		&sum.Hub.Published: r.Hub.Published, &sum.Hub.Dropped: r.Hub.Dropped,

		&sum.RDMA.Dialed: r.RDMA.Dialed, &sum.RDMA.Accepted: r.RDMA.Accepted, &sum.RDMA.Failed: r.RDMA.Failed,
		&sum.RDMA.BytesSent: r.RDMA.BytesSent, &sum.RDMA.BytesReceived: r.RDMA.BytesReceived,
	} {
		*to += count
	}
	sum.HTTP.Responses, sum.Abuse = addByName(sum.HTTP.Responses, r.HTTP.Responses), addByName(sum.Abuse, r.Abuse)
}

func addByName(sum, counts map[string]uint64) map[string]uint64 {
	if sum == nil {
		sum = map[string]uint64{}
	}
	for name, count := range counts {
		sum[name] += count
	}
	return sum
}
