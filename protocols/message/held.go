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

// HoldDescriptors is Hold for files, and for a connection that is still being opened.
func (r *Request) HoldDescriptors(count int) { r.descriptors.Add(int32(count)) }

// SetCarrier names the connection that carries this request alone to its server, or none if nil.
// What it points to must not change.
func (r *Request) SetCarrier(conn *stream.Conn) { r.carrier.Store(conn) }

// Held returns what has been noted, together with the carrier and what that holds. Any goroutine may call it.
func (r *Request) Held() (bytes, descriptors int) {
	bytes, descriptors = int(r.held.Load()), int(r.descriptors.Load())
	if conn := r.carrier.Load(); conn != nil {
		return bytes + (*conn).Held(), descriptors + 1
	}
	return bytes, descriptors
}
