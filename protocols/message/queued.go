package message

// A queueing is what bears on a request that waits for its turn. The request's lock guards it.
type queueing struct{ queued, halfClosed bool }

// NoteHalfClose is for the server to call when the client has stopped sending. Until something is sent
// to it, a client that has closed for good looks the same.
func (r *Request) NoteHalfClose() {
	r.changeQueueing(func(q *queueing) { q.halfClosed = true })
}

// Queue is for a handler that is about to wait for other requests to end, and must call leave afterwards.
// Meanwhile a client that stops sending is taken for gone, and the unread body holds up no other.
func (r *Request) Queue() (leave func()) {
	makeRoom := func(int) {}
	if r.Body != nil && r.Peer != nil && r.Peer.MakeRoom != nil {
		makeRoom = r.Peer.MakeRoom
	}
	makeRoom(1)
	r.changeQueueing(func(q *queueing) { q.queued = true })
	return func() {
		r.changeQueueing(func(q *queueing) { q.queued = false })
		makeRoom(-1)
	}
}

func (r *Request) changeQueueing(change func(*queueing)) {
	r.mu.Lock()
	change(&r.queueing)
	gone := r.queueing.queued && r.queueing.halfClosed
	r.mu.Unlock()
	if gone {
		r.Cancel(ErrClientGone)
	}
}
