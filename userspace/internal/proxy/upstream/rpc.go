package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

var errNoAnswer = errors.New("a call got no answer within timeouts.response")

// An RPC is one call on its way through a shared link. None of its methods waits for a peer.
// Locks are taken in this order: the call's, its pool's, a writer's.
type RPC struct {
	// Call's Tried is not used.
	Call
	// Request's body is borrowed until Start returns. Its timeout counts from Arrived.
	Request rpcwire.Frame
	Arrived time.Time
	// ResponseTimeout counts from Start. Zero means none.
	ResponseTimeout time.Duration
	// MaxAnswer bounds the answer's payload.
	MaxAnswer int
	// Unsent counts the request while it waits for its server to read it. It may be nil.
	Unsent *rpcwire.Account
	// Done is called once, on any goroutine, with the last server that was tried. It borrows the
	// answer's body, and must not block: other clients' answers wait behind it.
	Done func(outcome RPCOutcome, server string)

	// Start sets these.
	ctx         context.Context
	group       *Group
	deadline    time.Time // zero for none
	ourDeadline bool      // it is ResponseTimeout's, and not the client's

	mu               sync.Mutex
	timer            *time.Timer
	tried            []*member // the last has the call
	load             *load
	link             *link
	id               uint32 // on the link
	copied           int    // bytes of the request that are kept for a link that is connecting; the pool's lock guards it
	cancelled, ended bool
}

// Start sends the call to the server that the group's balance chooses, on the worker that ctx carries.
// While it has reached no server it goes on to the next, trying each once. It is never sent twice.
func (r *RPC) Start(ctx context.Context, group *Group) {
	r.ctx, r.group = ctx, group
	now := time.Now()
	if r.Request.Flags&rpcwire.HasTimeout != 0 {
		r.deadline = r.Arrived.Add(r.Request.Timeout)
	}
	if ours := now.Add(r.ResponseTimeout); r.ResponseTimeout > 0 && (r.deadline.IsZero() || ours.Before(r.deadline)) {
		r.deadline, r.ourDeadline = ours, true
	}
	r.mu.Lock()
	if !r.deadline.IsZero() {
		if !r.deadline.After(now) {
			r.endAndUnlock(rpcTimedOut)
			return
		}
		r.timer = time.AfterFunc(r.deadline.Sub(now), r.expire)
	}
	r.dispatchAndUnlock(rpcDrained)
}

// Cancel tells the server, and reports whether the call was still running. The call stays open until the server
// answers, so that cancelling is no way to start more work than the limits on open calls allow.
func (r *RPC) Cancel() bool {
	r.mu.Lock()
	running := !r.cancelled && !r.ended
	r.cancelled = true
	if running && !r.link.cancel(r.id) {
		r.endAndUnlock(rpcCancelled)
	} else {
		r.mu.Unlock()
	}
	return running
}

// Abandon cancels the call and ends it at once.
func (r *RPC) Abandon() {
	r.mu.Lock()
	r.withdraw()
	r.endAndUnlock(rpcCancelled)
}

// withdraw is for a call that is about to end unanswered. It reports whether its server has it.
func (r *RPC) withdraw() (sent bool) {
	if r.ended || !r.cancelled && !r.link.cancel(r.id) {
		return false
	}
	r.link.abandon(r.id)
	return true
}

func (r *RPC) oneWay() bool { return r.Request.Flags&rpcwire.OneWay != 0 }

func (r *RPC) expire() {
	r.mu.Lock()
	if r.withdraw() && !r.cancelled && r.ourDeadline {
		r.member().blame(r.Client.Addr(), errNoAnswer)
	}
	r.endAndUnlock(rpcTimedOut)
}

// redirect is for a call whose link never connected.
func (r *RPC) redirect() {
	r.mu.Lock()
	if r.ended {
		r.mu.Unlock()
		return
	}
	r.leaveMember()
	r.dispatchAndUnlock(rpcUnreachable)
}

// dispatchAndUnlock ends the call with the failure if no server is left to try.
func (r *RPC) dispatchAndUnlock(failure RPCOutcome) {
	for {
		var m *member
		var refusal error
		// A call needs no room to wait in: its upstream's queue has no length.
		if m, r.load, r.tried = r.group.admitNext(nil, &r.Call, r.tried, &refusal); m == nil {
			if refusal != nil {
				failure = rpcAtLimit
			}
			r.endAndUnlock(failure)
			return
		}
		sent := m.server.links.of(r.Worker).carry(r, m)
		switch {
		case r.link == nil:
			r.leaveMember()
			failure = rpcBusy
			continue
		case sent && r.oneWay():
			r.endAndUnlock(RPCOutcome{Status: http.StatusOK})
		default:
			r.mu.Unlock()
		}
		return
	}
}

// answer ends the call with its server's Response or Error.
func (r *RPC) answer(frame rpcwire.Frame) {
	outcome := RPCOutcome{Answer: frame, Status: http.StatusOK}
	if frame.Type == rpcwire.Error {
		outcome.Status = http.StatusInternalServerError
		if code, message, ok := rpcwire.ParseFailure(frame.Body); ok && code == 0 {
			outcome.Answer = rpcwire.Failure(0, rpcwire.CodeInternal, message)
		}
	}
	r.mu.Lock()
	r.member().health.answered(r.Client.Addr(), nil)
	r.endAndUnlock(outcome)
}

func (r *RPC) end(outcome RPCOutcome) {
	r.mu.Lock()
	r.endAndUnlock(outcome)
}

// endAndUnlock lets the first outcome win.
func (r *RPC) endAndUnlock(outcome RPCOutcome) {
	if r.ended {
		r.mu.Unlock()
		return
	}
	r.ended = true
	if r.timer != nil {
		r.timer.Stop()
	}
	r.leaveMember()
	var server string
	if len(r.tried) > 0 {
		server = r.member().name.Server
	}
	r.mu.Unlock()
	r.Done(outcome, server)
}

func (r *RPC) member() *member { return r.tried[len(r.tried)-1] }

func (r *RPC) leaveMember() {
	if r.link != nil {
		r.link.forget(r.id)
	}
	if r.load != nil {
		r.member().leave(r.load)
	}
	r.link, r.load = nil, nil
}
