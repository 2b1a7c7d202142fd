package upstream

import (
	"crypto/tls"
	"errors"
	"sync/atomic"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxSends is how often a request is offered to an HTTP/2 server that turns it away unprocessed.
const maxSends = 3

// A server is one place to connect to, with the connections to it. Upstreams may share one.
type server struct {
	identity
	pools   *Pools
	named   bool        // its address holds a DNS name
	tls     *tls.Config // offers HTTP/1.1 alone, or HTTP/2 alone; nil unless secure
	log     failureLog
	program listeningProgram
	stderr  func(*message.Request, []byte) // nil unless it speaks FastCGI

	aliases    *aliasSet    // nil unless its TLS name follows the request
	aliasOf    *server      // nil unless it is an alias
	lastAnswer atomic.Int64 // of an alias, in sweeps from 1

	detour        detour
	choseHTTP1    atomic.Bool // when it was last offered HTTP/2
	requiresHTTP1 atomic.Bool // it has said HTTP_1_1_REQUIRED
	retired       atomic.Bool
	sweeps        atomic.Int64
	idle          perWorker[idleStack]
	shared        perWorker[sharedPool]
	spares        perWorker[atomic.Int64] // counts those that wait
	links         perWorker[linkPool]
}

// roundTrip takes the pinned connection, or an idle one, for its first try only: a request that makes
// the server hang up must not use up the whole pool.
func (s *server) roundTrip(r *message.Request, call *Call, x *exchange) (*exchange, failure) {
	if len(r.Host) == 0 {
		r.Host = s.authority()
	}
	if x == nil {
		x = s.pooled(r, call)
	}
	for sends := 1; ; sends++ {
		reused := x != nil
		var err error
		if !reused {
			if x, err = s.connect(r, call); errors.Is(err, errWantsHTTP1) && sends < maxSends {
				continue
			} else if err != nil {
				return nil, failure{err: err, unsent: true}
			}
		}
		if _, shared := x.carrier.(*sharedConn); shared {
			addReplay(r)
		}
		if err = x.send(r, call); err == nil {
			x.noteHead()
			return x, failure{}
		}
		if failed, again := x.review(r, err, reused, sends < maxSends); !again {
			return nil, failed
		}
		x = nil
	}
}

// noteHead notes what a reply's head means for an HTTP/1.1 connection.
func (x *exchange) noteHead() {
	if c, isHTTP1 := x.carrier.(*connection); isHTTP1 {
		c.idleSince = c.server.pools.now()
		if hasBody := x.upload.Body != nil; hasBody != c.lastHadBody {
			c.lastHadBody = hasBody
			skipTimeWait(c.socket, !hasBody) // the server may read on after its reply
		}
	}
}

// review describes a send that brought no head, or readies r to be sent again to the same server.
func (x *exchange) review(r *message.Request, err error, reused, sendsLeft bool) (_ failure, again bool) {
	conn, shared := x.carrier.(*sharedConn)
	if shared {
		conn.learnFrom(err)
	}
	turnedAway, harmless := errors.Is(err, message.ErrTurnedAway), reused && mayRepeat(r, err)
	rewound := (turnedAway || harmless) && rewindHeld(r) || turnedAway && rewindReplay(r)
	unsent := turnedAway || errors.Is(err, message.ErrNotSent)
	failed := failure{err: err, excused: shared && travelsAlone(r), collateral: shared && (unsent || errors.Is(err, message.ErrNoReply))}
	if x.upload.touched.Load() && !rewound {
		failed.excused = failed.excused || !x.upload.ended.Load()
		return failed, false
	}
	failed.unsent = unsent
	return failed, (harmless || shared && unsent && sendsLeft) && r.Err() == nil
}

// authority names the server, for a request that names no host.
func (s *server) authority() []byte {
	if s.address.Network == "unix" {
		return []byte("localhost")
	}
	return []byte(s.address.Address)
}
