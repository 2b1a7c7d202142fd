package upstream

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

// maxUploadPause is how long a challenge is kept back for an upload that is not moving.
const maxUploadPause = 2 * time.Second

// connectionSchemes start the names of the schemes that authenticate a connection, and not a request.
// "Nego" is Negotiate and Nego2. A server may want no space before the token, so none is asked for.
var connectionSchemes = [...]string{"NTLM", "Nego", "Kerberos", "PKU2U"}

// signsIn reports whether a server may take r's credentials for those of every later request on its connection.
func signsIn(r *message.Request) bool {
	for _, field := range r.Header.Fields {
		if (field.Is("Authorization") || field.Is("Proxy-Authorization")) && namesConnectionScheme(field.Value) {
			return true
		}
	}
	return false
}

func namesConnectionScheme(credentials []byte) bool {
	credentials = bytes.TrimLeft(credentials, " \t")
	for _, scheme := range connectionSchemes {
		if len(credentials) >= len(scheme) && bytes.EqualFold(credentials[:len(scheme)], []byte(scheme)) {
			return true
		}
	}
	return false
}

// tryPinnedFirst is tryEach for a client that is signing in, or may have.
func (g *Group) tryPinnedFirst(r *message.Request, call *Call) (message.Reply, error) {
	found, pinned, err := g.admitPinned(r, call)
	if err != nil {
		return nil, err
	}
	if m, load := found.member, found.load; pinned != nil {
		host := r.Host
		x, failed := m.roundTrip(r, call, pinned)
		if x != nil {
			x.member, x.load = m, load
			if call.signsIn || x == pinned {
				g.keepPinned(x, call)
			}
			return x, nil
		}
		m.leave(load)
		r.Host = host
		if !failed.unsent || r.Err() != nil {
			return nil, failed.err
		}
	}
	reply, err := g.tryEach(r, call)
	if err == nil && call.signsIn {
		g.keepPinned(reply.(*exchange), call)
	}
	return reply, err
}

// admitPinned counts a call in at the server that its client has signed in to, and returns an exchange
// on that connection. It returns none if there is no such connection, or its server is drained or gone.
func (g *Group) admitPinned(r *message.Request, call *Call) (seat, *exchange, error) {
	pins := pinsOf(r.Peer)
	if pins == nil || isGRPC(r) { // a pinned connection speaks HTTP/1.1
		return seat{}, nil, nil
	}
	for {
		p := pins.take(r, g.holder(call), call.signsIn)
		if p == nil {
			return seat{}, nil, nil
		}
		c := p.conn
		found, err := g.admitAt(p.record, r, call)
		if err != nil {
			p.list()
			p.release(true)
			return seat{}, nil, err
		}
		// A request that brings its own credentials loses nothing by a new connection.
		risky := call.signsIn && !p.challenged && c.rested() >= briefRest && !isRepeatable(r)
		if found.member != nil {
			if found.member.server.askedBy(call) == c.server && !risky && p.usable() {
				return found, c.begin(), nil
			}
			found.member.turnBack(found.load)
		}
		c.Close()
	}
}

// admitAt counts a call in at one server, unless that is drained or gone.
func (g *Group) admitAt(wanted *record, r *message.Request, call *Call) (seat, error) {
	if g.queue.limited.Load() {
		return g.queue.admit(requestRoom{r}, call, wish{}, nil, wanted)
	}
	if index := slices.IndexFunc(g.members, func(m *member) bool { return m.record == wanted }); index >= 0 {
		if load := g.admit(g.members[index], call.Worker); load != nil {
			return seat{g.members[index], load}, nil
		}
	}
	return seat{}, nil
}

// keepPinned has the connection of x, which has its head, wait for the same client's next request.
// A connection that cannot be pinned is in no pool either, and closes with its reply.
func (g *Group) keepPinned(x *exchange, call *Call) {
	r, head := x.request, x.Head()
	c, isHTTP1 := x.carrier.(*connection)
	if !isHTTP1 || r.Peer == nil {
		return
	}
	if c.pin == nil {
		pins := c.server.pools.attachPins(r.Peer)
		if pins == nil {
			return
		}
		c.pin = &pin{conn: c, set: pins, holder: g.holder(call), record: x.member.record}
	}
	c.pin.challenged = call.signsIn && (head.Status == http.StatusUnauthorized || head.Status == http.StatusProxyAuthRequired)
	x.ending.Store(head.Length == 0 || r.Method == http.MethodHead || head.Status == http.StatusNotModified)
	c.pin.list()
	if c.pin.challenged && x.upload.moved != nil && (!r.ExpectsContinue || x.upload.touched.Load()) {
		x.upload.awaitEnd()
	}
}

// awaitEnd waits for as long as the body moves. A server may send its challenge before it has the
// whole body, and a body that is broken off takes the connection, and so the sign-in, with it.
func (b *watchedBody) awaitEnd() {
	for !b.written.Load() {
		select {
		case <-b.moved:
		case <-time.After(maxUploadPause):
			return
		}
	}
}

func (g *Group) holder(call *Call) holder {
	who := holder{upstream: g.name, client: call.Client, subrequest: call.Subrequest}
	if call.Steering != nil {
		who.host = string(call.Steering.Host)
	}
	return who
}
