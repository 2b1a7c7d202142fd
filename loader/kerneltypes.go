package loader

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/cilium/ebpf/btf"
)

// kernelTypesLifetime lets the loads of one start or reload share the kernel's decoded types, which
// are half of a load's time. Keeping them for longer would hold their memory, and miss new modules.
const kernelTypesLifetime = 5 * time.Second

var recentTypes struct {
	sync.Mutex
	cache  *btf.Cache
	expiry *time.Timer
}

func kernelTypes() *btf.Cache {
	recentTypes.Lock()
	defer recentTypes.Unlock()
	if recentTypes.cache == nil {
		recentTypes.cache = btf.NewCache()
		recentTypes.expiry = time.AfterFunc(kernelTypesLifetime, forgetKernelTypes)
	}
	recentTypes.expiry.Reset(kernelTypesLifetime)
	return recentTypes.cache
}

func forgetKernelTypes() {
	recentTypes.Lock()
	recentTypes.cache = nil
	recentTypes.Unlock()
	debug.FreeOSMemory() // an idle process would keep them for minutes
}
