package upstream

import (
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxSends is how often a request is offered to an HTTP/2 server that turns it away unprocessed.
const maxSends = 3

// A server is one place to connect to, with the connections to it. Upstreams may share one.
type server struct {
	identity
	pools *Pools
	named bool        // its address holds a DNS name
	tls   *tls.Config // offers HTTP/1.1 alone; nil unless secure
	log   failureLog

	detour     detour
	choseHTTP1 atomic.Bool // when it was last offered HTTP/2
	retired    atomic.Bool
	sweeps     atomic.Int64
	idle       perWorker[idleStack]
	shared     perWorker[sharedPool]
	links      perWorker[linkPool]
}

// roundTrip takes an idle connection for its first try only: a request that makes the server hang up
// must not use up the whole pool.
func (s *server) roundTrip(r *message.Request, call *Call) (*exchange, failure) {
	if len(r.Host) == 0 {
		r.Host = s.authority()
	}
	x := s.pooled(r, call.Worker)
	for sends := 1; ; sends++ {
		reused := x != nil
		var err error
		if !reused {
			if x, err = s.connect(r, call); err != nil {
				return nil, failure{err: err, unsent: true}
			}
		}
		conn, shared := x.carrier.(*sharedConn)
		if shared {
			addReplay(r)
		}
		if err = x.send(r, call.CallOptions); err == nil {
			return x, failure{}
		}
		if shared && errors.Is(err, os.ErrDeadlineExceeded) {
			conn.doubted.Store(true)
		}
		rewound := errors.Is(err, message.ErrTurnedAway) && rewindReplay(r)
		if x.upload.touched.Load() && !rewound {
			return nil, failure{err: err, excused: !x.upload.ended.Load() || shared && travelsAlone(r)}
		}
		unsent := rewound || errors.Is(err, message.ErrNotSent)
		again := reused && mayRepeat(r, err) || shared && unsent && sends < maxSends
		if !again || r.Err() != nil {
			return nil, failure{err: err, unsent: unsent, excused: shared && travelsAlone(r)}
		}
		x = nil
	}
}

// mayRepeat reports whether a request that failed on a pooled connection can do no harm if sent again.
func mayRepeat(r *message.Request, err error) bool {
	switch r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		// These are idempotent (RFC 9110, section 9.2.2).
		return errors.Is(err, message.ErrNotSent) || errors.Is(err, message.ErrNoReply)
	default:
		return errors.Is(err, message.ErrNotSent)
	}
}

// authority names the server, for a request that names no host.
func (s *server) authority() []byte {
	if s.address.Network == "unix" {
		return []byte("localhost")
	}
	return []byte(s.address.Address)
}
