package message

import "time"

// Timeouts bound how long a server waits for a client. Zero means for ever.
type Timeouts struct {
	// Header is the total for a request's head, or for HTTP/2's preface. It runs from the first byte or,
	// for the first of a connection, from its start. The default is 10 seconds.
	Header time.Duration
	// Idle is how long a connection may have no request. Pings do not count. The default is 75 seconds.
	Idle time.Duration
	// Stall is how long both bodies may be silent, unless the handler sets another time on the request,
	// and how long an HTTP/2 connection may refuse a write. The default is 60 seconds.
	Stall time.Duration
}
