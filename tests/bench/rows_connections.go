package main

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var connectionRows = []row{
	costRow("connect/plain", "CPU for a new connection with one request", 0.90, compare(smallSite, oneRequestEach)),
	costRow("connect/tls", "the same with a full TLS 1.3 handshake", 0.90, compare(secured(smallSite), oneRequestEach)),
}

// oneRequestEach has 64 clients connect, ask with "Connection: close", and read until the server closes.
func oneRequestEach(l *lab, p proxy, s site) func(*lab) float64 {
	address, host, settings := rig.FreeAddress(), rig.Loopback(l), s.client()
	server := p.start(l, address, s)
	visit := func(struct{}) error {
		conn, err := host.Open(address, settings)
		if err != nil {
			return err
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(rig.Patience)) // The write reports a dead connection.
		c := s.newClient(conn, 0)
		c.request = bytes.Replace(c.request, []byte("\r\n\r\n"), []byte("\r\nConnection: close\r\n\r\n"), 1)
		if err := c.exchange(); err != nil {
			return err
		}
		if _, err := conn.Reader.ReadByte(); err != io.EOF {
			return fmt.Errorf("after the reply: %w", err)
		}
		return nil
	}
	visitors := make([]struct{}, 64)
	repeat(l, visitors, 2*l.slice, visit)
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 { return repeat(l, visitors, l.slice, visit) })
	}
}
