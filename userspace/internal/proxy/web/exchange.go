package web

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/limit"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// A listener serves the routes of one config.Listener.
type listener struct {
	relayed     bool // a PROXY header names each peer
	router      *Router
	name        string
	claims      *claims
	patterns    *patterns
	folders     testedFolders
	accelerates bool   // it has an internal route, and so obeys X-Accel-Redirect
	root        *route // a group that matches everything and sets nothing

	maxRequestLine int // for explanations, which parse their own request
}

// An exchange is one request on its way through the router. Serve owns it. Exchanges are pooled with
// their memory, so that a request allocates nothing and an idle connection holds none.
type exchange struct {
	progress
	memory
}

// progress is the part of an exchange that starts from zero each time.
type progress struct {
	router   *Router
	listener *listener
	writer   message.ResponseWriter
	request  *message.Request
	worker   int
	counters *counters
	arrived  time.Duration // since the router started; zero unless metrics are on

	receivedTarget []byte // never changes; request.Target is the current one
	receivedHost   []byte // likewise
	currentTarget  []byte // as routes matched it, before any prefix edit
	receivedMethod string
	remembered     bool       // receivedFields is filled
	path           []byte     // of the current target, as routes match it
	routedPath     []byte     // what the listener's routes matched last
	stats          routeStats // of the route that they led to
	reroutes       uint8
	cleared        bool      // the current target has passed all of its guards
	prefixed       bool      // strip_prefix and add_prefix have been applied
	forwarded      bool      // an upstream has been offered the request, and its body
	accelerated    bool      // an upstream has asked for the current target
	detour         *detour   // nil unless this reply stands in for another
	captured       *captured // nil until a placeholder asks for a group
	client         client
	route          *route
	subject        match.Request // what the route matched
	requestID      [16]byte      // zero until something asks for it
	user           []byte        // who authentication says the client is; it must last until Serve returns
	grant          *grant        // nil unless forward_auth has run
	steering       *steering     // nil unless the upstream needs one
	upload         boundedBody
	screened       screenedBody
	stored         storedContent
	coding         string // for a reply that suits compression; "": none
	encoded        encodedContent
	meter          meteredWriter
	logged         bool

	// The budget's goroutine reads these.
	ticket       budget.Ticket
	connection   message.ResponseWriter // writer, before any stage wraps it
	receivedBody message.Body           // likewise
	awaited      atomic.Pointer[proxy]  // nil unless an upstream's head is due
}

// memory is what an exchange keeps between requests. The limits on a request's head bound it.
type memory struct {
	host           []byte // as routes match it
	paths          []byte // of each target in turn
	receivedFields []message.Field
	nestings       []*route // that the request has been diverted to, since the listener's routes last chose
	verdicts       []verdict
	places         limit.Held // under limits with "concurrent"
	groups         captured
	cgi            *cgiMemory       // nil until a request goes to a FastCGI server
	scratch        []byte           // free for any stage to use until it returns
	head           message.Response // for our own reply
	record         *record          // nil until a request is logged, so that no other pays for it

	steeringRoom *steering // likewise, until an upstream needs one
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Serve answers one request.
func (l *listener) Serve(w message.ResponseWriter, r *message.Request) {
	x := exchanges.Get().(*exchange)
	x.router, x.listener, x.route, x.writer, x.request = l.router, l, l.root, w, r
	x.connection, x.stats = w, l.root.stats
	x.receivedTarget, x.receivedHost, x.receivedMethod = r.Target, r.Host, r.Method
	x.worker = l.router.worker(r.Peer)
	x.counters = l.router.counters.Of(x.worker)
	x.counters.Requests.Add(1)
	if l.root.stats != nil {
		x.noteArrival()
	}

	if l.router.shared.Log.Enabled() {
		x.serveLogged()
	} else {
		x.serve()
	}

	x.forget()
	exchanges.Put(x)
}

// forget lets go of all that belongs to the request.
func (x *exchange) forget() {
	if x.remembered {
		clear(x.receivedFields)
	}
	if x.captured != nil {
		x.groups = captured{}
	}
	x.forgetNestings()
	clear(x.verdicts)
	x.paths, x.verdicts, x.progress = x.paths[:0], x.verdicts[:0], progress{}
}

func (x *exchange) forgetNestings() {
	clear(x.nestings)
	x.nestings = x.nestings[:0]
}

// serve is the path of a request. A stage that returns false has answered it.
func (x *exchange) serve() {
	x.client.identify(x.request, x.listener)
	admitted := x.openTicket()
	defer func() { // a tunnel may have taken them by then
		x.places.Release()
		x.ticket.Close()
	}()
	if admitted && x.readTarget() && !x.answerChallenge() && x.chooseRoute() && x.enterRoute() {
		x.route.action.serve(x)
	}
}

// enterRoute applies the settings of the route that has been chosen, and its guards.
func (x *exchange) enterRoute() bool {
	route := x.route
	if route.remembers {
		x.rememberFields()
	}
	x.request.SetStallTimeout(route.Timeouts.Stall)
	x.chooseCoding()
	x.cleared = x.admitClient(route) && x.admitToInternal(route) && x.chargeLimits(route) && x.admitLength() && x.authenticate(route)
	return x.cleared
}
