package stream

import (
	"errors"
	"net"
	"syscall"
	"time"
)

const acceptPause = 50 * time.Millisecond

// AcceptEach calls take with each connection, and returns the error that ends accepting. It waits out
// a lack of descriptors.
func AcceptEach(listener net.Listener, take func(net.Conn)) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			take(conn)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(acceptPause)
		default:
			return err
		}
	}
}
