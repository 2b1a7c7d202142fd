package message

import "github.com/cutwater/cutwater/internal/stream"

// A Cutter is a ResponseWriter whose exchange can be ended from outside, as the servers' are.
type Cutter interface {
	// Cut cancels the request and fails its reads and writes, also those that wait. Any goroutine
	// may call it until the handler returns. It never blocks.
	Cut(cause error)
}

// Hold notes that so many more bytes of memory are kept for the request, or fewer if negative. That
// tells a server that is short of memory whose requests to end. Any goroutine may call it.
func (r *Request) Hold(bytes int) { r.held.Add(int64(bytes)) }

// HoldFiles is Hold for open files.
func (r *Request) HoldFiles(count int) { r.files.Add(int32(count)) }

// HeldFiles returns what HoldFiles has noted.
func (r *Request) HeldFiles() int { return int(r.files.Load()) }

// SetCarrier names the connection that carries this request alone to its server, or none if nil.
// What it points to must not change.
func (r *Request) SetCarrier(conn *stream.Conn) { r.carrier.Store(conn) }

// Held returns what Hold has noted together with what the carrier holds, and whether there is a
// carrier. Any goroutine may call it.
func (r *Request) Held() (bytes int, carried bool) {
	bytes = int(r.held.Load())
	if conn := r.carrier.Load(); conn != nil {
		return bytes + (*conn).Held(), true
	}
	return bytes, false
}
