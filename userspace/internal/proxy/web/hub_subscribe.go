package web

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/gobwas/ws"

	"github.com/cutwater/cutwater/internal/crossorigin"
	"github.com/cutwater/cutwater/internal/wsframe"
	"github.com/cutwater/cutwater/protocols/sse"
	"github.com/cutwater/cutwater/protocols/websocket"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/hub"
)

// heartbeat keeps other proxies from ending a silent event stream, and finds clients that have vanished.
const heartbeat = 30 * time.Second

// subscribe joins the channel before it answers, so a client that has the head misses nothing after it.
func (a *hubRoute) subscribe(x *exchange) {
	if !a.admitOrigin(x) {
		return
	}
	follow, ctx, after := a.followByWebSocket, context.Background(), uint64(hub.NoReplay)
	if !websocket.IsUpgrade(x.request) {
		follow, ctx = a.followByEvents, x.request.Context()
		if id, err := strconv.ParseUint(sse.LastID(x.request), 10, 64); err == nil {
			after = id
		}
	}
	subscriber, err := x.router.hub.Subscribe(ctx, a.channel(x), after, x.request)
	if err != nil {
		a.failForNow(x, err)
		return
	}
	follow(x, subscriber)
}

// admitOrigin lets in a request without Origin: a browser names each page that is not the host's own.
// Only an origin that is listed may read what the user's cookies give access to.
func (a *hubRoute) admitOrigin(x *exchange) bool {
	x.head.Header.Add("Vary", "Origin")
	if !x.request.Header.Has("Origin") {
		return true
	}
	origin := strings.ToLower(string(x.request.Header.Get("Origin")))
	switch crossorigin.Judge(origin, x.request.Host, a.Origins) {
	case crossorigin.Own: // CORS does not apply
	case crossorigin.Listed:
		x.head.Header.Add("Access-Control-Allow-Origin", origin)
		x.head.Header.Add("Access-Control-Allow-Credentials", "true")
	case crossorigin.Any:
		x.head.Header.Add("Access-Control-Allow-Origin", "*")
	case crossorigin.Refused:
		x.fail(http.StatusForbidden, "the origin is not allowed")
		return false
	}
	return true
}

// followByEvents keeps the route's ordinary stall timeout. Here it bounds only a send that waits, and
// is what ends the connection of a client that reads nothing.
func (a *hubRoute) followByEvents(x *exchange, subscriber *hub.Subscriber) {
	defer subscriber.Leave()
	events, err := sse.Start(headFinisher{x.writer, x})
	if err != nil {
		return
	}
	subscriber.Start(func(m *hub.Message) error {
		event, err := m.Event()
		if err != nil {
			return err
		}
		return events.SendPrepared(event)
	})
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for err == nil {
		select {
		case <-ticker.C:
			err = events.Comment("")
		case <-subscriber.Context().Done():
			return
		}
	}
}

// followByWebSocket discards what the client sends, once it has been checked.
func (a *hubRoute) followByWebSocket(x *exchange, subscriber *hub.Subscriber) {
	var sent, received int64
	defer func() {
		subscriber.Leave()
		x.noteRelayed(sent, received)
	}()
	conn, err := a.acceptWebSocket(x)
	if err != nil {
		return
	}
	subscriber.Start(func(m *hub.Message) error {
		err := conn.WritePrepared(m.Frame)
		if err == nil {
			sent += int64(m.Size)
		}
		return err
	})
	ctx := subscriber.Context()
	stop := context.AfterFunc(ctx, func() { dismiss(conn, context.Cause(ctx)) })
	defer stop()
	for err == nil {
		var size int64
		size, err = conn.Discard()
		received += size
	}
	if closed, ok := errors.AsType[*websocket.CloseError](err); ok && closed.Breach {
		x.router.noteBreach(x.client.address, &wsframe.Breach{Code: ws.StatusCode(closed.Code)})
	}
}

func (a *hubRoute) acceptWebSocket(x *exchange) (*websocket.Conn, error) {
	limits := &x.route.WebSocket
	options := websocket.Options{
		MaxMessage: cmp.Or(limits.MaxMessage, -1),
		Messages:   int64(limits.Messages.Burst),
		Period:     limits.Messages.Refill(),
		Origins:    []string{"*"}, // admitOrigin has judged
	}
	if x.client.exempt(x.router.shared.Sources) {
		options.Messages = -1
	}
	return websocket.Accept(headFinisher{x.writer, x}, x.request, options)
}

// dismiss ends a WebSocket whose subscription has ended. Its reader learns the outcome.
func dismiss(conn *websocket.Conn, cause error) {
	switch {
	case errors.Is(cause, hub.ErrClosed):
		_ = conn.Close(websocket.ServiceRestart, cause.Error())
	case errors.Is(cause, hub.ErrSlow):
		_ = conn.Close(websocket.PolicyViolation, cause.Error())
	case !errors.Is(cause, net.ErrClosed): // that one says that it is closing already
		conn.Abort()
	}
}
