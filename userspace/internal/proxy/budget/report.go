package budget

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Stats measures both resources now. Any goroutine may call it.
func (k *Keeper) Stats() report.BudgetStats {
	alive, _ := goMemory()
	return report.BudgetStats{
		Memory:      report.MemoryUse(k.memory.use(alive + k.socketMemory())),
		Descriptors: report.DescriptorUse(k.descriptors.use(openDescriptors())),
		Refused:     k.budget.refused.Load(),
	}
}

// A use converts to the report of either resource, since those differ only in their metrics.
type use struct{ Used, Limit, Shed uint64 }

func (r *resource) use(used int) use {
	return use{Used: uint64(used), Limit: uint64(r.capacity.Load()), Shed: r.shed.Load()}
}

// Warnings has one for each resource of which so much is used that clients may have to give way.
func Warnings(stats report.BudgetStats) (warnings []report.Warning) {
	const consequence = "and near the limit the clients that hold the most are cut off"
	if m := stats.Memory; m.Used > m.Limit/100*crowded {
		warnings = append(warnings, report.Warning{Code: "memory", Message: fmt.Sprintf(
			"the engine uses %s of its %s, %s; if the load is honest, raise engine.memory", humanize.IBytes(m.Used), humanize.IBytes(m.Limit), consequence)})
	}
	if d := stats.Descriptors; d.Used*100 > d.Limit*crowded {
		warnings = append(warnings, report.Warning{Code: "descriptors", Message: fmt.Sprintf(
			"the engine uses %d of the %d file descriptors that clients may have, %s; if the load is honest, raise the limit on open files (ulimit -n, LimitNOFILE)", d.Used, d.Limit, consequence)})
	}
	return warnings
}
