package stream

// A Runner lends a connection the goroutines of its worker, whose stacks have grown and are in the cache.
// Its methods never wait, and any goroutine may call them, also after the connection has closed.
type Runner interface {
	// Go runs f on another goroutine.
	Go(f func())
	// GoLater is Go once the work that is ready has been done. It suits a write that others may add to.
	GoLater(f func())
}

// RunnerKey finds a Runner in a connection's context, which every wrapper of the connection passes on.
type RunnerKey struct{}
