package proxy

import "net"

// serveRPC gives a connection to its address and not to its site, so that its calls follow each reload.
func (l *listener) serveRPC(conn net.Conn) { l.rpc.ServeConn(conn) }
