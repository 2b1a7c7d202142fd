package profile

import (
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

var started = time.Now()

// OwnProcess says what the calling process uses.
func OwnProcess() report.Process {
	own := report.Process{Started: started, Goroutines: runtime.NumGoroutine()}
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	own.LiveHeap = int(heap[0].Value.Uint64())
	var used unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &used) == nil {
		own.CPU = time.Duration(used.Utime.Nano() + used.Stime.Nano())
	}
	own.MaxDescriptors = descriptors.Limit()
	if self, err := procfs.Self(); err == nil {
		own.Descriptors, _ = self.FileDescriptorsLen()
		if stat, err := self.Stat(); err == nil {
			own.Resident = stat.ResidentMemory()
		}
	}
	return own
}
