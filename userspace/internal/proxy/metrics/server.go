// Package metrics serves /metrics from the engine process.
//
// A scrape asks the supervisor for its figures, waits for them, and then reads the engine's own.
// Nothing is gathered between scrapes.
package metrics

import (
	"bytes"
	"compress/gzip"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/proxy/web/compress"
	"github.com/cutwater/cutwater/userspace/internal/shared/profile"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

const (
	path = "/metrics"

	maxConnections = 16
	maxHeaderBytes = 8 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 30 * time.Second
	// supervisorPatience is well within the 10 seconds that Prometheus waits by default.
	supervisorPatience = 3 * time.Second
	// closeGrace is how long scrapes in progress may hold up Close.
	closeGrace = time.Second
)

// A Host is what a server needs of the engine process. Any goroutine may call its functions.
type Host struct {
	// Ask asks the supervisor for figures, which come back through Deliver. It must not block.
	Ask    func()
	Engine func() Engine
	Logger *slog.Logger
}

// A Server answers scrapes. It keeps off the workers, so that a scrape is no client's connection.
// Serve and Close must not be called at the same time.
type Server struct {
	host      Host
	web       http.Server
	listeners Listeners
	open      atomic.Int32
	running   sync.WaitGroup // accepting loops and connections
	closing   chan struct{}
	rendering sync.Mutex // so that the samples of only one scrape are in memory

	mutex   sync.Mutex
	pending *question // nil unless the supervisor owes an answer
}

// A question is shared by all the scrapes that arrive before its answer.
type question struct {
	answered chan struct{}
	figures  *report.Figures
}

// NewServer returns a server with no sockets. The caller must close it.
func NewServer(host Host) *Server {
	s := &Server{host: host, closing: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+path, s.answer)
	s.web = http.Server{
		Handler: routes, ConnState: s.track, ErrorLog: slog.NewLogLogger(host.Logger.Handler(), slog.LevelWarn),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, MaxHeaderBytes: maxHeaderBytes,
	}
	// An idle connection would hold a place, and tie its scraper to an engine that is replaced.
	s.web.SetKeepAlivesEnabled(false)
	return s
}

// Listeners are the sockets of one address.
type Listeners []net.Listener

// Adopt duplicates listening sockets. The caller closes the result, or gives it to Serve.
func Adopt(sockets []*os.File) (adopted Listeners, err error) {
	for _, socket := range sockets {
		listener, err := net.FileListener(socket)
		if err != nil {
			adopted.Close()
			return nil, err
		}
		adopted = append(adopted, listener)
	}
	return adopted, nil
}

// Close closes them all.
func (l Listeners) Close() {
	for _, listener := range l {
		listener.Close()
	}
}

// Serve accepts on these listeners, if any, in place of the last ones. Scrapes in progress finish.
func (s *Server) Serve(listeners Listeners) {
	s.listeners.Close()
	s.listeners = listeners
	for _, listener := range listeners {
		s.running.Go(func() { _ = s.web.Serve(listener) }) // it ends because the listener is closed
	}
}

// Close leaves the sockets to the next engine, and returns once the connections have ended.
func (s *Server) Close() {
	s.listeners.Close()
	close(s.closing)
	defer time.AfterFunc(closeGrace, func() { s.web.Close() }).Stop()
	s.running.Wait()
}

// track closes a connection that is over the limit before anything is read from it.
func (s *Server) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
		if s.open.Add(1) > maxConnections {
			conn.Close()
		}
	case http.StateClosed:
		s.open.Add(-1)
		s.running.Done()
	}
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) {
	var figures *report.Figures
	asked := s.ask()
	select {
	case <-asked.answered:
		figures = asked.figures
	case <-time.After(supervisorPatience):
	case <-s.closing:
		// The supervisor will not answer this engine. A new connection reaches the next one.
		http.Redirect(w, r, path, http.StatusTemporaryRedirect)
		return
	}
	zipped := s.render(figures)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	var body io.Reader = zipped
	if compress.Accepts([]byte(r.Header.Get("Accept-Encoding")), compress.Gzip) {
		w.Header().Set("Content-Encoding", compress.Gzip)
	} else {
		body, _ = gzip.NewReader(zipped) // only a bad header fails
	}
	_, _ = io.Copy(w, body) // the scraper has gone
}

// render returns the page in gzip. So however large it is, a scraper that reads slowly holds little
// memory, and holds up no other.
func (s *Server) render(supervisor *report.Figures) *bytes.Buffer {
	s.rendering.Lock()
	defer s.rendering.Unlock()
	collected := scrape{engine: s.host.Engine(), process: profile.OwnProcess(), supervisor: supervisor}
	zipped := new(bytes.Buffer)
	text, _ := gzip.NewWriterLevel(zipped, gzip.BestSpeed) // only a bad level fails
	_ = collected.page().writeTo(text)                     // a buffer takes everything
	text.Close()
	return zipped
}

func (s *Server) ask() *question {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.pending == nil {
		s.pending = &question{answered: make(chan struct{})}
		s.host.Ask()
	}
	return s.pending
}

// Deliver gives the supervisor's figures to the scrapes that wait for them.
func (s *Server) Deliver(figures *report.Figures) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if asked := s.pending; asked != nil {
		asked.figures, s.pending = figures, nil
		close(asked.answered)
	}
}
