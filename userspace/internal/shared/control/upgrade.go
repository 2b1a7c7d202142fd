package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// A new command makes these two calls to an old daemon, so they never change. The second waits in the
// socket's queue until the successor serves.
var (
	beginUpgrade  = define("upgrade", func(d Daemon, _ none) (none, error) { return none{}, d.BeginUpgrade() })
	upgradeResult = define("upgrade-result", query(Daemon.UpgradeResult))
)

// BeginUpgrade has the daemon try the binary on disk, and start to hand over to it.
func (c *Client) BeginUpgrade() error {
	_, err := beginUpgrade.send(c, none{})
	return err
}

// UpgradeResult waits for the successor, and says how the upgrade went.
func (c *Client) UpgradeResult() (report.UpgradeResult, error) { return upgradeResult.send(c, none{}) }

// Files returns what Resume needs. They stay the server's.
func (s *Server) Files() (socket, lock syscall.Conn) { return s.socket, s.lock }

// Resume is Listen on a predecessor's socket and lock, which become the server's.
func Resume(runDir string, socket, lock *os.File) (*Server, error) {
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("take over the control socket: %w", err), lock.Close())
	}
	if listener, ok := listener.(*net.UnixListener); ok {
		return newServer(runDir, listener, lock), nil
	}
	return nil, errors.Join(errors.New("the control socket is not a Unix socket"), listener.Close(), lock.Close())
}

// StopAccepting leaves new callers to whoever holds a copy of the socket.
func (s *Server) StopAccepting() { s.listener.Close() }

// FinishCalls gives the callers that were accepted a few seconds. Unlike Close, it also waits for one
// whose request has yet to arrive.
func (s *Server) FinishCalls() {
	s.stop()
	ctx, finished := context.WithTimeout(context.Background(), closeTimeout)
	defer finished()
	for s.callers.Load() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
}

func (s *Server) countCallers(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.callers.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.callers.Add(-1)
	}
}
