package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

const (
	// pingInterval keeps a link well within the 30 s of silence that a server allows.
	pingInterval = 10 * time.Second
	// maxSilentPings in a row, with no frame from the server, end a link.
	maxSilentPings = 3
	// oneWayGrace is how long a link stays open after a one-way call, whose handler closing would cancel.
	oneWayGrace = 10 * time.Second
	// abandonedFor is how long an abandoned call is taken to occupy a server, which may never answer it.
	abandonedFor = 30 * time.Second
)

var errSilent = errors.New("the server answers no pings")

// A link is one connection to an RPC server, shared by many clients. It has one goroutine, which
// connects, then hands each answer to its call.
type link struct {
	pool   *linkPool
	opener *member // answers for the link's failures
	lane   lane
	silent atomic.Int32 // pings since the last frame

	// pool.mu guards these.
	calls      map[uint32]*RPC
	abandoned  map[uint32]time.Time // when each call ended that the server has yet to answer
	lastID     uint32               // ids are never reused, so a late answer meets no later call
	writer     *rpcwire.Writer      // nil until connected
	heldBytes  int                  // of the requests that wait for that
	pinger     *time.Timer
	age        age
	used       int64 // the server's count of sweeps
	lastOneWay time.Time
	broken     bool
}

// spent reports whether the link should get no more calls.
func (l *link) spent() bool {
	s := l.opener.server
	return l.broken || l.lastID == math.MaxUint32 || s.outlived(l.age) || s.sweeps.Load()-l.used >= maxIdleSweeps
}

func (l *link) burden() burden {
	if l.writer == nil {
		return burden{len(l.calls), l.heldBytes}
	}
	return burden{len(l.calls) + len(l.abandoned), l.writer.Queued()}
}

// take needs the call's lock and the pool's. It fails, with nothing sent, if the link has broken.
func (l *link) take(r *RPC) bool {
	l.lastID++
	if l.writer == nil {
		r.Request.Body = bytes.Clone(r.Request.Body)
		l.noteCopy(r, len(r.Request.Body))
	} else if l.send(r, l.lastID) != nil {
		l.broken = true
		return false
	}
	l.used = l.opener.server.sweeps.Load()
	l.calls[l.lastID], r.link, r.id = r, l, l.lastID
	return true
}

// noteCopy says how much of a request is kept until the link has connected.
func (l *link) noteCopy(r *RPC, bytes int) {
	if bytes != r.copied {
		r.Unsent.Add(bytes - r.copied)
		l.heldBytes, r.copied = l.heldBytes+bytes-r.copied, bytes
	}
}

// remove needs the pool's lock.
func (l *link) remove(id uint32) {
	if r := l.calls[id]; r != nil {
		l.noteCopy(r, 0)
		delete(l.calls, id)
	}
}

// held is what the link has yet to write.
func (l *link) held() int {
	if l.writer == nil {
		return l.heldBytes
	}
	return l.writer.Held()
}

// send gives a request its new id and the time that remains. One that came with no timeout gets none:
// the four bytes could take it over the server's limit.
func (l *link) send(r *RPC, id uint32) error {
	frame := r.Request
	frame.ID = id
	if frame.Flags&rpcwire.HasTimeout != 0 {
		frame.Timeout = time.Until(r.deadline) + time.Millisecond - 1 // the wire rounds down
	}
	if err := l.writer.SendFor(r.Unsent, frame); err != nil {
		return err
	}
	r.Request.Body = nil
	l.noteCopy(r, 0)
	if r.oneWay() {
		l.lastOneWay = time.Now()
	}
	return nil
}

// cancel reports whether the server has the call, and so has been told. Otherwise it never will have.
func (l *link) cancel(id uint32) (sent bool) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.writer == nil || l.writer.Retract(id) {
		l.remove(id)
		return false
	}
	_ = l.writer.Send(rpcwire.Frame{ID: id, Type: rpcwire.Cancel}) // the reader reports a dead link
	return true
}

// abandon keeps a call in the link's burden, since its handler still holds one of the session's slots.
func (l *link) abandon(id uint32) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.remove(id)
	l.abandoned[id] = time.Now()
}

func (l *link) forget(id uint32) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.remove(id)
	l.closeIfUnwanted()
}

func (l *link) closeIfUnwanted() {
	if len(l.calls) == 0 && l.writer != nil && l.spent() && time.Since(l.lastOneWay) >= oneWayGrace {
		l.broken = true
		l.writer.Close()
	}
}

func (l *link) run(ctx context.Context, connectTimeout time.Duration) {
	conn, err := l.opener.server.openStream(ctx, &Call{ConnectTimeout: connectTimeout, shared: true})
	if err != nil {
		if ctx.Err() == nil {
			l.opener.blame(netip.Addr{}, err)
		}
		for _, r := range l.leavePool() {
			r.redirect()
		}
		return
	}
	writer, reader := rpcwire.NewWriter(conn, maxSilentPings*pingInterval), rpcwire.NewReader(conn, rpcwire.MaxPayload)
	defer reader.Release()
	for _, r := range l.begin(writer) {
		r.end(RPCOutcome{Status: http.StatusOK})
	}
	for err == nil {
		err = l.receive(reader)
	}
	writer.Abort()
	lost := l.leavePool()
	if l.silent.Load() > maxSilentPings {
		err = errSilent
	}
	if len(lost) > 0 {
		err = fmt.Errorf("connection lost with calls open: %w", err)
		l.opener.countFailure(err)
		if !l.lane.bulky { // or a client could mark the server down with requests over its limit
			l.opener.accuse(soleClient(lost), err)
		}
	}
	for _, r := range lost {
		r.end(rpcLost)
	}
}

// soleClient is invalid if the calls are several clients', since any one of them may have ended the link.
func soleClient(calls []*RPC) netip.Addr {
	client := calls[0].Client.Addr()
	if slices.ContainsFunc(calls, func(r *RPC) bool { return r.Client.Addr() != client }) {
		return netip.Addr{}
	}
	return client
}

// begin sends the requests that have waited, in order, and returns those that expect no answer.
func (l *link) begin(writer *rpcwire.Writer) (finished []*RPC) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.writer, l.pinger = writer, time.AfterFunc(pingInterval, l.ping)
	for _, id := range slices.Sorted(maps.Keys(l.calls)) {
		if r := l.calls[id]; l.send(r, id) == nil && r.oneWay() {
			finished = append(finished, r)
		}
	}
	l.closeIfUnwanted()
	return finished
}

// leavePool returns the calls that were open, oldest first.
func (l *link) leavePool() (open []*RPC) {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	l.pool.remove(l)
	l.broken = true
	if l.pinger != nil {
		l.pinger.Stop()
		l.pinger = nil
	}
	for _, id := range slices.Sorted(maps.Keys(l.calls)) {
		open = append(open, l.calls[id])
	}
	return open
}

func (l *link) receive(reader *rpcwire.Reader) error {
	header, err := reader.Header()
	if err != nil {
		return err
	}
	l.silent.Store(0)
	switch header.Type {
	case rpcwire.Response, rpcwire.Error:
		return l.receiveAnswer(header, reader)
	case rpcwire.Ping:
		// A server that pings and does not read must not grow the queue for ever.
		if l.writer.Queued() < fullBurden.bytes {
			_ = l.writer.Send(rpcwire.Frame{ID: header.ID, Type: rpcwire.Pong}) // the next read reports a dead link
		}
	default:
	}
	return reader.Skip()
}

func (l *link) receiveAnswer(header rpcwire.Header, reader *rpcwire.Reader) error {
	l.pool.mu.Lock()
	r := l.calls[header.ID]
	delete(l.abandoned, header.ID)
	l.pool.mu.Unlock()
	switch {
	case r == nil:
		return reader.Skip()
	case header.Length > r.MaxAnswer:
		r.end(rpcTooLarge)
		return reader.Skip()
	}
	frame, err := reader.Rest()
	if err == nil {
		r.answer(frame)
	}
	return err
}

// ping runs at every pingInterval. It also closes the link of a retired server, which no sweep visits.
func (l *link) ping() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	switch {
	case l.pinger == nil:
	case l.silent.Add(1) > maxSilentPings:
		l.writer.Abort()
	default:
		maps.DeleteFunc(l.abandoned, func(_ uint32, since time.Time) bool { return time.Since(since) >= abandonedFor })
		l.closeIfUnwanted()
		_ = l.writer.Send(rpcwire.Frame{Type: rpcwire.Ping}) // the reader reports a dead link
		l.pinger.Reset(pingInterval)
	}
}
