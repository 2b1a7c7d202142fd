package supervisor

import (
	"encoding/json"
	"io"
	"os"
	"sync"

	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const maxFinalReport = 4 << 20

// retiredStats keeps the counters of the engines that reloads have replaced, so that stats goes on from them.
type retiredStats struct {
	mutex    sync.Mutex
	draining map[*engineProcess]*report.EngineStats // as they stood when each was replaced
	ended    report.EngineStats
}

// follow notes the counters of an engine that is about to be replaced, and has it send its final ones
// when it ends. They come by a pipe, which outlasts the link. A failure costs only counts.
func (r *retiredStats) follow(engine *engineProcess) {
	r.mutex.Lock()
	followed := r.draining[engine] != nil // by a reload that then failed
	r.mutex.Unlock()
	if followed {
		return
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return
	}
	defer theirs.Close()
	answer, err := engine.call(ipc.Command{Report: true, FinalReport: ipc.Pass(theirs)}, reportTimeout)
	if err != nil || answer.Report == nil {
		ours.Close()
		return
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.draining == nil {
		r.draining = map[*engineProcess]*report.EngineStats{}
	}
	r.draining[engine] = &answer.Report.Stats
	go r.awaitFinal(engine, ours)
}

// refresh is for the last moment before a followed engine yields, since it has served on meanwhile.
func (r *retiredStats) refresh(engine *engineProcess) {
	counted, err := engine.report()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err == nil && r.draining[engine] != nil {
		r.draining[engine] = &counted.Stats
	}
}

func (r *retiredStats) awaitFinal(engine *engineProcess, pipe *os.File) {
	defer pipe.Close()
	final := new(ipc.Report)
	err := json.NewDecoder(io.LimitReader(pipe, maxFinalReport)).Decode(final)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if err != nil {
		final.Stats = *r.draining[engine] // it was killed
	}
	r.ended.AddCounters(&final.Stats)
	delete(r.draining, engine)
}

// addTo adds the earlier engines' counters to the serving one's.
func (r *retiredStats) addTo(sum *report.EngineStats, serving *engineProcess) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	sum.AddCounters(&r.ended)
	for engine, counted := range r.draining {
		if engine != serving {
			sum.AddCounters(counted)
		}
	}
}
