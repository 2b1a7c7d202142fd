package verbs

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// function is a C function, whose address load fills in.
type function struct {
	name     string
	address  uintptr
	optional bool
	lists    bool // it may list the devices, and so runs on the listing thread
}

var functions []*function

func require(name string) *function { return declare(&function{name: name}) }

func listing(name string) *function { return declare(&function{name: name, lists: true}) }

func declare(f *function) *function {
	functions = append(functions, f)
	return f
}

var (
	errnoLocation  = require("__errno_location")
	ibvRegDMABufMR = declare(&function{name: "ibv_reg_dmabuf_mr", optional: true})

	ibvQueryDevice        = require("ibv_query_device")
	ibvGetAsyncEvent      = require("ibv_get_async_event")
	ibvAckAsyncEvent      = require("ibv_ack_async_event")
	ibvAllocPD            = require("ibv_alloc_pd")
	ibvDeallocPD          = require("ibv_dealloc_pd")
	ibvRegMR              = require("ibv_reg_mr")
	ibvDeregMR            = require("ibv_dereg_mr")
	ibvCreateCompChannel  = require("ibv_create_comp_channel")
	ibvDestroyCompChannel = require("ibv_destroy_comp_channel")
	ibvCreateCQ           = require("ibv_create_cq")
	ibvDestroyCQ          = require("ibv_destroy_cq")
	ibvGetCQEvent         = require("ibv_get_cq_event")
	ibvAckCQEvents        = require("ibv_ack_cq_events")
	ibvCreateSRQ          = require("ibv_create_srq")
	ibvDestroySRQ         = require("ibv_destroy_srq")
	ibvDestroyQP          = require("ibv_destroy_qp")

	rdmaGetDevices          = listing("rdma_get_devices")
	rdmaFreeDevices         = require("rdma_free_devices")
	rdmaCreateEventChannel  = listing("rdma_create_event_channel")
	rdmaDestroyEventChannel = require("rdma_destroy_event_channel")
	rdmaGetCMEvent          = listing("rdma_get_cm_event")
	rdmaAckCMEvent          = require("rdma_ack_cm_event")
	rdmaCreateID            = listing("rdma_create_id")
	rdmaMigrateID           = require("rdma_migrate_id")
	rdmaDestroyID           = require("rdma_destroy_id")
	rdmaBindAddr            = listing("rdma_bind_addr")
	rdmaListen              = listing("rdma_listen")
	rdmaResolveAddr         = listing("rdma_resolve_addr")
	rdmaResolveRoute        = listing("rdma_resolve_route")
	rdmaCreateQP            = require("rdma_create_qp")
	rdmaConnect             = require("rdma_connect")
	rdmaAccept              = require("rdma_accept")
	rdmaReject              = require("rdma_reject")
	rdmaDisconnect          = require("rdma_disconnect")
)

var library struct {
	sync.Mutex
	loaded bool
}

// load opens rdma-core. A failure is not remembered, so installing it needs no restart.
func load() error {
	library.Lock()
	defer library.Unlock()
	if library.loaded {
		return nil
	}
	// A lookup in librdmacm also searches what it links: libibverbs and libc.
	if err := bind("librdmacm.so.1", functions); err != nil {
		return err
	}
	if _, err := os.Stat("/sys/class/infiniband_verbs"); err != nil {
		return fmt.Errorf("%w: %s", ErrNoDevice, deviceFix)
	}
	library.loaded = true
	go listingThread()
	return nil
}

var listingCalls = make(chan func())

// listingThread makes the calls that may discover a device, none of which blocks, for the rest of the process's life.
// librdmacm 44 sorts devices by the difference of their addresses, cut to 32 bits. If two
// come from different threads' malloc arenas it can lose them all, and then deadlocks.
func listingThread() {
	runtime.LockOSThread()
	for call := range listingCalls {
		call()
	}
}

func bind(name string, functions []*function) error {
	runtime.LockOSThread() // dlerror belongs to the thread
	defer runtime.UnlockOSThread()
	handle, err := openLibrary(name)
	if err != nil {
		return err
	}
	for _, f := range functions {
		if f.address, err = findSymbol(handle, f.name); err != nil && !f.optional {
			return fmt.Errorf("%w: %s lacks %s; upgrade rdma-core", ErrNoLibrary, name, f.name)
		}
	}
	return nil
}

// call calls a function that cannot fail.
//
//go:uintptrescapes
func (f *function) call(arguments ...uintptr) { invoke(f.address, arguments) }

// create calls a function that returns a pointer, or NULL with errno set.
//
//go:uintptrescapes
func (f *function) create(arguments ...uintptr) (uintptr, error) {
	result, errno := f.withErrno(arguments)
	if result == 0 {
		return 0, os.NewSyscallError(f.name, errno)
	}
	return result, nil
}

// do calls a function that returns 0, an error number, or -1 with errno set.
//
//go:uintptrescapes
func (f *function) do(arguments ...uintptr) error {
	result, errno := f.withErrno(arguments)
	switch status := int32(result); {
	case status == 0:
		return nil
	case status > 0:
		errno = unix.Errno(status)
	}
	return os.NewSyscallError(f.name, errno)
}

func (f *function) withErrno(arguments []uintptr) (result uintptr, errno unix.Errno) {
	if !f.lists {
		return f.onThisThread(arguments)
	}
	done := make(chan struct{})
	listingCalls <- func() {
		result, errno = f.onThisThread(arguments)
		close(done)
	}
	<-done
	return result, errno
}

func (f *function) onThisThread(arguments []uintptr) (uintptr, unix.Errno) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	errno := at[int32](invoke(errnoLocation.address, nil))
	result := invoke(f.address, arguments)
	return result, unix.Errno(*errno)
}

// fastCall repeats one call of the data path without allocating. Its owner is on
// the heap, holds what the arguments point to, and lets one goroutine call at a time.
type fastCall struct {
	function  uintptr
	arguments [3]uintptr
}

func (c *fastCall) call(first, second, third uintptr) int {
	c.arguments = [3]uintptr{first, second, third}
	return int(int32(invoke(c.function, c.arguments[:])))
}

// at views memory that C owns.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// addressOf is for values that something on the heap holds, since those never move.
func addressOf[T any](value *T) uintptr { return uintptr(unsafe.Pointer(value)) }
