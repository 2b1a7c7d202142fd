package supervisor

import "golang.org/x/sys/unix"

// liftMemlock lets the serving engine, if any, and those started later pin memory for RDMA: without
// limit given CAP_SYS_RESOURCE, and otherwise up to the hard limit. What that leaves too low is
// reported, with the fix, by the connection that meets it.
func liftMemlock(serving *engineProcess) {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	if unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
		if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil {
			return
		}
		limit.Cur = limit.Max
		_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	}
	if serving != nil && !serving.isLost() {
		_ = unix.Prlimit(serving.pid(), unix.RLIMIT_MEMLOCK, &limit, nil)
	}
}
