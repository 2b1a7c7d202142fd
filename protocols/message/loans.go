package message

// A Purpose is a use of memory that speeds a request up, but that it can do without. The requests of
// one connection share a sum for each, so a hundred of them hold little more than a few.
type Purpose uint8

// The purposes, each with its own sum so that none crowds out another.
const (
	// UploadWindows are what the HTTP/2 windows of requests' bodies have grown by.
	UploadWindows Purpose = iota
	// ReplyWindows are the same for replies from HTTP/2 servers.
	ReplyWindows
	// Copies are bytes of streaming uploads that have been read, and are still kept or queued.
	Copies
	purposes
)

// Sum returns how many bytes the requests of one connection may borrow together.
func (p Purpose) Sum() int {
	return [purposes]int{UploadWindows: 512 << 10, ReplyWindows: 1280 << 10, Copies: 512 << 10}[p]
}

// Borrow takes bytes from the sum of the request's connection, and reports whether there were that
// many. A request that came on no connection always gets them. Any goroutine may call it.
func (r *Request) Borrow(purpose Purpose, bytes int) bool {
	if bytes == 0 || r.Peer == nil {
		return true
	}
	for lent := &r.Peer.lent[purpose]; ; {
		before := lent.Load()
		if int(before)+bytes > purpose.Sum() {
			return false
		}
		if lent.CompareAndSwap(before, before+int32(bytes)) {
			return true
		}
	}
}

// Repay gives back what Borrow took. All of it must be back before the request is reset.
func (r *Request) Repay(purpose Purpose, bytes int) {
	if bytes > 0 && r.Peer != nil {
		r.Peer.lent[purpose].Add(-int32(bytes))
	}
}
