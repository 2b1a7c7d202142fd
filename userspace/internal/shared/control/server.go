package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

const (
	maxRequest     = 256 << 20 // a million bans with their reasons
	maxHeader      = 4 << 10
	maxCallers     = 32 // more wait in the socket's backlog
	requestTimeout = time.Minute
	closeTimeout   = 5 * time.Second
)

// Server is the daemon's end of the control socket.
type Server struct {
	path     string
	lock     *os.File
	socket   *net.UnixListener
	listener net.Listener
	callers  atomic.Int64
	http     http.Server
	stop     func() // ends a capture, which would never end by itself
}

// Listen opens the control socket in runDir, unless another daemon holds it.
// Callers wait until Serve.
func Listen(runDir string) (*Server, error) {
	lock, err := claim(runDir)
	if err != nil {
		return nil, fmt.Errorf("claim %s: %w; --run-dir chooses another directory", runDir, err)
	}
	listener, err := bind(runDir)
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("open the control socket in %s: %w", runDir, err)
	}
	return newServer(runDir, listener, lock), nil
}

func newServer(runDir string, listener *net.UnixListener, lock *os.File) *Server {
	serving, stop := context.WithCancel(context.Background())
	s := &Server{
		socket:   listener,
		stop:     stop,
		path:     filepath.Join(runDir, socketName),
		lock:     lock,
		listener: netutil.LimitListener(descriptors.WithSpare(ownerListener{listener}), maxCallers),
		http:     http.Server{ReadTimeout: requestTimeout, MaxHeaderBytes: maxHeader, BaseContext: func(net.Listener) context.Context { return serving }},
	}
	s.http.ConnState = s.countCallers
	return s
}

// Serve answers calls, several at once, and returns nil after Close or StopAccepting.
func (s *Server) Serve(daemon Daemon) error {
	mux := http.NewServeMux()
	for path, answer := range answers {
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			if r.ContentLength > maxRequest {
				w.WriteHeader(http.StatusRequestEntityTooLarge)
				return
			}
			answer(daemon, w, r)
		})
	}
	mux.HandleFunc("POST "+capturePath, func(w http.ResponseWriter, r *http.Request) { answerCapture(daemon, w, r) })
	s.http.Handler = http.MaxBytesHandler(mux, maxRequest)
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
		return fmt.Errorf("serve %s: %w", s.path, err)
	}
	return nil
}

// Close gives calls in progress a few seconds, removes the socket and gives up
// the directory. Call it once.
func (s *Server) Close() error {
	s.stop()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.listener.Close() // in case Serve never ran
	return errors.Join(os.Remove(s.path), s.lock.Close())
}
