package upstream

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/cutwater/cutwater/protocols/fastcgi"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

const (
	// maxStderrLines is how many requests' error output is logged for one server in each logInterval.
	maxStderrLines = 20
	maxLoggedPath  = 256
)

// SpeaksFastCGI reports whether the servers do. Either all of a group's do, or none.
func (g *Group) SpeaksFastCGI() bool { return g.fastCGI }

func (s *server) startFastCGI(socket net.Conn, pooled bool) serialConn {
	return fastcgi.NewClientConn(socket, fastcgi.Options{KeepConn: pooled, HalfClose: !pooled && s.program.isPHPFPM(socket), Stderr: s.stderr})
}

// openAtOnce connects to a Unix socket. That never waits, and so needs none of the timers and contexts
// that each of a PHP site's requests would otherwise pay for.
func (s *server) openAtOnce(r *message.Request, worker int) (*exchange, error) {
	ctx := context.Background()
	if r.Peer != nil && r.Peer.Context != nil {
		ctx = r.Peer.Context // it names the worker
	}
	born := s.newAge()
	socket, err := s.pools.dial(ctx, s.address.Network, s.address.Address)
	if err != nil {
		return nil, err
	}
	return s.adopt(s.startFastCGI(socket, !s.unpooled), socket, worker, !s.unpooled, born), nil
}

// callScript is the carrier's RoundTrip with the call's Params, which servers of HTTP do not get.
func (x *exchange) callScript(r *message.Request, call *Call) (message.Reply, error) {
	if c, isSerial := x.carrier.(*connection); isSerial && c.server.protocol == config.FastCGI {
		return c.serialConn.(*fastcgi.ClientConn).Call(r, call.CallOptions, *call.Params)
	}
	return x.carrier.RoundTrip(r, call.CallOptions)
}

// probeParams name a probe's path as the script, which is how php-fpm knows its ping.path.
// The root names none, so that the check after failed requests runs nothing.
func probeParams(target string) []fastcgi.Param {
	if target == "/" {
		return nil
	}
	path, _, _ := strings.Cut(target, "?")
	return []fastcgi.Param{{Name: "SCRIPT_NAME", Value: []byte(path)}, {Name: "SCRIPT_FILENAME", Value: []byte(path)}, {Name: "PATH_INFO", Remove: true}}
}

// stderrLogger returns the function that logs the server's error output. It leaves the query out, which may hold secrets.
func (s *server) stderrLogger() func(*message.Request, []byte) {
	var quota stderrQuota
	return func(r *message.Request, text []byte) {
		skipped, allowed := quota.take(s.pools.now())
		if !allowed {
			return
		}
		path, _, _ := bytes.Cut(r.Target[:min(len(r.Target), maxLoggedPath)], []byte("?"))
		s.pools.logger.Warn("FastCGI server wrote to stderr", "address", s.address.Address, "path", string(path),
			"text", string(bytes.TrimSpace(text)), "skipped", skipped)
	}
}

// A stderrQuota keeps a script that warns on every request from filling the log.
type stderrQuota struct {
	mu            sync.Mutex
	renewal       time.Duration
	left, skipped int
}

// take also returns how many lines were refused since the last that it allowed.
func (q *stderrQuota) take(now time.Duration) (skipped int, allowed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now >= q.renewal {
		q.renewal, q.left = now+logInterval, maxStderrLines
	}
	if q.left == 0 {
		q.skipped++
		return 0, false
	}
	q.left--
	skipped, q.skipped = q.skipped, 0
	return skipped, true
}
