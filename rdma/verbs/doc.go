// Package verbs drives RDMA devices through rdma-core, without cgo: reliable
// connections, registered memory, work requests and their completions.
//
// A connection is made in this order:
//
//  1. [Resolve], or [Listen] and [Listener.Next], gives an [Endpoint].
//  2. [Endpoint.NewDomain] gives a [Domain] on the endpoint's device.
//  3. The domain makes [Region]s, [CompletionQueue]s and the endpoint's [QueuePair].
//  4. Receives are posted, and then [Endpoint.Connect] or [Endpoint.Accept] is called.
//
// [Domain.Close] destroys all that the domain made, in dependency order. Closing
// one thing that another still needs fails with [ErrBusy]. A region is needed
// until every request that names it has been seen to complete, or its queue is closed.
//
// All methods may be called from several goroutines. Close wakes whoever waits,
// with [net.ErrClosed], and may be repeated. A wait sleeps in Go's poller and takes no thread.
//
// libibverbs and librdmacm are opened on first use, and then keep one thread.
// With the build tag nordma they never are, and the package returns [ErrNoLibrary].
//
// The package is tested on Soft-RoCE only: on no RDMA hardware, and with no GPU.
package verbs
