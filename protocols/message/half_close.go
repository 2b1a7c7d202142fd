package message

// A halfClose is what is known and wanted of a client that stops sending. The request's lock guards it.
type halfClose struct{ happened, cancels bool }

// NoteHalfClose is for the server to call when the client has stopped sending. Until something is sent
// to it, a client that has closed for good looks the same.
func (r *Request) NoteHalfClose() {
	r.changeHalfClose(func(h *halfClose) { h.happened = true })
}

// CancelOnHalfClose says whether a client that stops sending, or has, is taken for gone at once.
func (r *Request) CancelOnHalfClose(cancels bool) {
	r.changeHalfClose(func(h *halfClose) { h.cancels = cancels })
}

func (r *Request) changeHalfClose(change func(*halfClose)) {
	r.mu.Lock()
	change(&r.halfClose)
	gone := r.halfClose.happened && r.halfClose.cancels
	r.mu.Unlock()
	if gone {
		r.Cancel(ErrClientGone)
	}
}
