package web

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

// forwardAuth is the guard that puts a question to another server.
type forwardAuth struct {
	*config.ForwardAuth
	origin      upstream.Origin
	copied      []string // CopyHeaders, folded
	omitted     []string // OmitHeaders, folded
	keepsAnswer bool     // for placeholders
}

func (c *compiler) forwardAuth(source *config.ForwardAuth) guard {
	key := fmt.Sprintf("%#v", *source)
	if known := c.askers[key]; known != nil {
		return known
	}
	g := &forwardAuth{ForwardAuth: source, origin: c.upstreams[source.Upstream], keepsAnswer: c.config.ReadsAuthFields}
	for _, name := range source.CopyHeaders {
		g.copied = append(g.copied, fold([]byte(name)))
	}
	for _, name := range source.OmitHeaders {
		g.omitted = append(g.omitted, fold([]byte(name)))
	}
	c.askers[key] = g
	return g
}

func (g *forwardAuth) admit(x *exchange) bool {
	if x.grant == nil {
		x.grant = new(grant)
	}
	x.grant.reserved = append(x.grant.reserved, g.copied...)

	question := g.question(x)
	defer question.Reset()
	x.request.OnCancel(func() { question.Cancel(message.ErrClientGone) })
	defer x.request.OnCancel(nil)
	answer, err := g.origin.RoundTrip(question, upstream.Call{
		CallOptions:    message.CallOptions{ResponseTimeout: x.route.Timeouts.Response},
		Worker:         x.worker,
		ConnectTimeout: x.route.Timeouts.Connect,
		Client:         x.client.endpoint(x.request.Peer),
		Local:          x.request.Peer.Local,
		Subrequest:     true,
	})
	if err != nil {
		x.failRoundTrip(err)
		return false
	}
	head := answer.Head()
	signsIn := head.Status == http.StatusUnauthorized && g.SignIn != nil
	if head.Status/100 != 2 && head.Status < http.StatusInternalServerError && !signsIn && x.intercept(answer) {
		return false
	}
	defer answer.Close()
	if g.keepsAnswer {
		x.grant.keepAnswer(&head.Header)
	}
	switch class := head.Status / 100; {
	case signsIn:
		x.grant.keepCookies(&head.Header)
		x.redirect(http.StatusFound, g.SignIn)
	case class == 2:
		g.accept(x, &head.Header)
		discardArrived(answer)
		return true
	case class == 3, class == 4:
		x.send(head, answer)
	default:
		x.fail(http.StatusBadGateway, "")
	}
	return false
}

// question returns a request of its own, so that the client's body and Expect wait untouched.
func (g *forwardAuth) question(x *exchange) *message.Request {
	r := x.request
	question := &message.Request{Method: http.MethodGet, Target: []byte(g.Target), Host: g.host(x), Peer: r.Peer}
	question.SetStallTimeout(x.route.Timeouts.Stall)
	header := &question.Header
	header.Fields = slices.DeleteFunc(slices.Clone(r.Header.Fields), func(field message.Field) bool { return g.withholds(x, field) })

	scheme, host, uri := string(x.client.scheme()), g.routedAuthority(x), string(appendVisible(nil, x.receivedTarget))
	if uri == "*" || wantsTunnel(x.request) {
		uri = "/"
	}
	header.Add("X-Forwarded-Method", r.Method)
	header.Add(forwardedProto, scheme)
	header.Add(forwardedHost, host)
	header.Add("X-Forwarded-Uri", uri)
	header.Add("X-Original-Method", r.Method)
	header.Add("X-Original-URI", uri)
	header.Add("X-Original-URL", scheme+"://"+host+uri)
	if x.client.address.IsValid() {
		header.Add(forwardedFor, x.client.address.String())
		header.Add(realIP, x.client.address.String())
	}
	removeFolded(header, g.omitted)
	return question
}

func (g *forwardAuth) host(x *exchange) []byte {
	switch g.Host {
	case config.RoutedHost:
		return x.appendValue(nil, config.Part{Placeholder: config.Host})
	case config.ReceivedHost:
		return bytes.Clone(x.request.Host)
	}
	return []byte(g.Host)
}

// withholds reports whether a field of the client's stays out of the question.
func (g *forwardAuth) withholds(x *exchange, field message.Field) bool {
	switch name := fold(field.Name); name {
	case "authorization", "cookie":
		return false // they are what is judged, even if the answer is to replace them
	default: // A condition is about another resource.
		return isConditional(field) || x.listener.claims.includes(field) || strings.HasPrefix(name, "x-original-") || slices.Contains(x.grant.reserved, name)
	}
}

// routedAuthority is the host as routes matched it, with the port that the client named. Not even a
// trusted proxy's X-Forwarded-Host replaces it: many pass on their client's, which could then be
// judged by one site's policy and served by another site.
func (g *forwardAuth) routedAuthority(x *exchange) string {
	authority := x.appendValue(nil, config.Part{Placeholder: config.Host})
	received := x.request.Host
	if rest := bytes.TrimRight(received, "0123456789"); len(rest) < len(received) && bytes.HasSuffix(rest, []byte(":")) {
		authority = append(authority, received[len(rest)-1:]...)
	}
	return string(authority)
}

// accept keeps what it needs of an answer that allows the request.
func (g *forwardAuth) accept(x *exchange, answer *message.Header) {
	identity := &x.grant.identity
	removeFolded(identity, g.copied)
	x.grant.keepCookies(answer)
	for _, field := range answer.Fields {
		if slices.ContainsFunc(g.CopyHeaders, field.Is) {
			identity.AddBytes(string(field.Name), field.Value)
		}
		if field.Is("Remote-User") || field.Is("X-Auth-Request-User") {
			x.user = bytes.Clone(field.Value)
		}
	}
}

// discardArrived lets the connection be used again, if that takes no waiting.
func discardArrived(body message.Body) {
	const maxPieces = 4
	for range maxPieces {
		if !body.Ready() {
			return
		}
		if _, err := body.Next(); err != nil {
			return
		}
	}
}
