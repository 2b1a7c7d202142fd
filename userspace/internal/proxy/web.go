package proxy

import (
	"net/http"

	"github.com/cutwater/cutwater/protocols/http1"
	"github.com/cutwater/cutwater/protocols/http2"
	"github.com/cutwater/cutwater/protocols/message"
)

// webServers hold a listener's HTTP connections. They cannot be reopened once they drain, so a
// listener that comes back to HTTP from another protocol gets new ones.
type webServers struct {
	http1 http1.Server
	http2 http2.Server
}

func (l *listener) newWebServers() *webServers {
	web := &webServers{http2: http2.Server{Handler: l, Refused: l.refused, Abused: l.abused, Panicked: l.panicked}}
	web.http1 = http1.Server{Handler: l, Refused: l.refused, PriorKnowledge: web.http2.ServeConn}
	return web
}

func (w *webServers) setTimeouts(timeouts message.Timeouts) {
	w.http1.SetTimeouts(timeouts)
	w.http2.SetTimeouts(timeouts)
}

func (w *webServers) setMaxRequestLine(size int) {
	w.http1.SetMaxRequestLine(size)
	w.http2.SetMaxPath(size)
}

func (w *webServers) drain() {
	w.http1.Drain()
	w.http2.Drain()
}

func (w *webServers) closeIdle() {
	w.http1.CloseIdle()
	w.http2.CloseIdle()
}

// misdirected answers a request that was on its way when a reload gave the listener another protocol.
type misdirected struct{}

func (misdirected) Serve(w message.ResponseWriter, _ *message.Request) {
	_ = w.WriteHead(&message.Response{Status: http.StatusMisdirectedRequest}) // nothing more is sent either way
}
