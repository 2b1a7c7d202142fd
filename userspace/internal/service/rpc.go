package service

import (
	"net"

	"github.com/cutwater/cutwater/userspace/engine"
	"github.com/cutwater/cutwater/userspace/internal/rpcproxy"
)

func (s *service) newRPCProxy() *rpcproxy.Proxy {
	return &rpcproxy.Proxy{Router: s.router, Worker: engine.WorkerIndex, Abused: s.abuse.note, Log: s.log}
}

// serveRPC gives a connection to its address and not to its site, so that its calls follow each reload.
func (l *listener) serveRPC(conn net.Conn) { l.rpc.ServeConn(conn) }
