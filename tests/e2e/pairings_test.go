package e2e_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// pairedBehaviours must hold whichever protocol each side speaks.
var pairedBehaviours = []struct {
	name string
	test func(pairing)
}{
	{"bodies of known and unknown length", pairing.bodiesCross},
	{"large bodies", pairing.largeBodiesCross},
	{"full duplex", pairing.bodiesFlowBothWaysAtOnce},
	{"trailers", pairing.trailersCross},
	{"replies without a body", pairing.bodilessRepliesKeepTheirFraming},
	{"early hints", pairing.earlyHintsCross},
	{"expectation met", pairing.expectationIsMet},
	{"expectation refused", pairing.expectationIsRefused},
	{"cookies", pairing.cookiesCross},
	{"header limits", pairing.headersAreLimited},
	{"upstream fails before the head", pairing.failureBeforeTheHeadIs502},
	{"upstream fails after the head", pairing.failureAfterTheHeadAborts},
	{"client cancels", pairing.cancelReachesTheUpstream},
	{"client abandons an upload", pairing.abandonedUploadNeverCompletes},
	{"early reply", pairing.earlyReplyArrives},
	{"concurrent requests", pairing.requestsRunTogether},
	{"routing by authority", pairing.eachRequestRoutesByItsAuthority},
}

func TestEveryPairingOfProtocolsBehavesAlike(t *testing.T) {
	eachDriver(t, func(t *testing.T, driver string) {
		crossing := newCrossroads(t, driver)
		// They take turns, because some cut an upstream connection that others would share.
		for _, behaviour := range pairedBehaviours {
			t.Run(behaviour.name, func(t *testing.T) {
				for _, front := range rig.Protocols {
					for _, back := range rig.Protocols {
						t.Run(front.Name+" to "+back.Name, func(t *testing.T) { behaviour.test(crossing.pair(t, front, back)) })
					}
				}
			})
		}
	})
}

// crossroads is an appliance with a plain and a secure listener, and an origin
// for each protocol. The host "h2c.test" leads to the one that speaks h2c.
type crossroads struct {
	*rig.Appliance
	plain, secure string
	certificate   rig.Certificate
	handlers      *http.ServeMux // shared by the origins
	paths         int
	configure     func(workers int)
}

// originConnKey finds a request's connection in its context.
type originConnKey struct{}

func newCrossroads(t *testing.T, driver string) *crossroads {
	t.Helper()
	host := rig.Loopback(t)
	c := &crossroads{plain: rig.FreeAddress(), secure: rig.FreeAddress(), certificate: rig.NewCertificate(t), handlers: http.NewServeMux()}
	var routes, upstreams string
	for _, p := range rig.Protocols {
		upstream := host.ServeOver(p, c.certificate, &http.Server{
			Handler: c.handlers,
			ConnContext: func(_ context.Context, conn net.Conn) context.Context {
				return context.WithValue(t.Context(), originConnKey{}, conn)
			},
		})
		routes += fmt.Sprintf("{host: %[1]s.test, path: /streamed/, buffer: none, proxy: over-%[1]s}, {host: %[1]s.test, proxy: over-%[1]s}, ", p.Name)
		upstreams += fmt.Sprintf("  over-%s: %s\n", p.Name, upstream)
	}
	c.Appliance = host.Install()
	c.configure = func(workers int) {
		c.Configure(`
engine: {driver: %[1]s, workers: %[7]d}
listeners:
  - {address: "%[2]s", routes: [%[5]s]}
  - {address: "%[3]s", tls: %[4]s, routes: [%[5]s]}
upstreams:
%[6]s`, driver, c.plain, c.secure, c.certificate.YAML(), routes, upstreams, workers)
	}
	c.configure(2)
	c.Start()
	return c
}

// pairing is one client's connection, and the origin that its requests go to.
type pairing struct {
	*crossroads
	t           *testing.T
	ctx         context.Context // bounds every wait
	front, back rig.Protocol
	conn        rig.Client
}

func (c *crossroads) pair(t *testing.T, front, back rig.Protocol) pairing {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	return pairing{crossroads: c, t: t, ctx: ctx, front: front, back: back}.reconnected()
}

// reconnected is the same pairing on a new connection.
func (p pairing) reconnected() pairing {
	p.t.Helper()
	address := p.plain
	if p.front.Secure {
		address = p.secure
	}
	p.conn = p.front.Connect(p.t, address, p.certificate)
	return p
}

// another is where a further request can go while one is unfinished, or after
// one has failed. In HTTP/2 that must be the same connection.
func (p pairing) another() pairing {
	if p.front.Major == 2 {
		return p
	}
	return p.reconnected()
}

// serve gives the handler a path of its own.
func (p pairing) serve(handler http.HandlerFunc) (path string) {
	p.paths++
	path = fmt.Sprint("/", p.paths)
	p.handlers.Handle(path, handler)
	return path
}

// stream is serve on a route with buffer: none.
func (p pairing) stream(handler http.HandlerFunc) (path string) {
	path = "/streamed" + p.serve(handler)
	p.handlers.Handle(path, handler)
	return path
}

func (p pairing) request(method, path string, body io.Reader) *http.Request {
	p.t.Helper()
	request, err := http.NewRequestWithContext(p.ctx, method, p.front.URL(p.back.Name+".test", path), body)
	must.Succeed(p.t, err)
	return request
}

// begin returns once the reply's head has come.
func (p pairing) begin(request *http.Request) *http.Response {
	p.t.Helper()
	response, err := p.conn.RoundTrip(request)
	must.Succeed(p.t, err)
	p.t.Cleanup(func() { response.Body.Close() })
	return response
}

// want checks a whole exchange.
func (p pairing) want(request *http.Request, status int, body string) *http.Response {
	p.t.Helper()
	response := p.begin(request)
	if reply, err := rig.Whole(response, nil); err != nil || reply.Status != status || reply.Body != body {
		p.t.Fatalf("got %d %.100q, %v, want %d %.100q", reply.Status, reply.Body, err, status, body)
	}
	return response
}

// wantServed checks that the connection and the upstream are fit for more.
func (p pairing) wantServed() {
	p.t.Helper()
	p.want(p.request(http.MethodGet, p.serve(hello), nil), http.StatusOK, "hello")
}

// wantNext checks what a body yields next, without waiting for its end.
func (p pairing) wantNext(body io.Reader, text string) {
	p.t.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != text {
		p.t.Fatalf("read %q, %v, want %q", got, err, text)
	}
}

// await waits until the channel is closed.
func (p pairing) await(what string, done <-chan struct{}) {
	p.t.Helper()
	select {
	case <-done:
	case <-p.ctx.Done():
		p.t.Fatalf("waited %v for %s", rig.Patience, what)
	}
}

// upload is a body of unknown length that ends when the test says so.
func (p pairing) upload() (io.Reader, *io.PipeWriter) {
	reader, writer := io.Pipe()
	context.AfterFunc(p.ctx, func() { writer.CloseWithError(p.ctx.Err()) })
	return reader, writer
}

// sendNow sends the reply so far, even while the request's body is still arriving.
func sendNow(w http.ResponseWriter, text string) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	_, _ = io.WriteString(w, text)
	_ = control.Flush()
}
