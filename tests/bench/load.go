package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

var (
	smallRequest = []byte(rig.Request("/"))
	smallBody    = strings.Repeat("x", 128)
)

// smallOrigin starts an nginx that answers everything with smallBody.
func smallOrigin(l *lab) (address string) {
	address = rig.FreeAddress()
	rig.Loopback(l).Nginx(address, fmt.Sprintf(
		`server { listen %s backlog=4096; keepalive_requests 1000000000; return 200 "%s"; }`, address, smallBody))
	return address
}

// connect opens connections that end with the lab, and makes one request on each.
func connect(l *lab, address string, s site, count int) (conns []*rig.Conn) {
	client := s.client()
	for range count {
		conn := rig.Loopback(l).Connect(address, client)
		rig.Must(l, conn.SetDeadline(time.Now().Add(rig.Patience)))
		rig.Must(l, exchange(conn))
		conns = append(conns, conn)
	}
	return conns
}

// drive keeps one request in flight on every connection for that long, and
// returns the number of replies. Any reply but the expected one fails the lab.
func drive(l *lab, conns []*rig.Conn, length time.Duration) int64 {
	var replies atomic.Int64
	var failure atomic.Pointer[error]
	var clients sync.WaitGroup
	end := time.Now().Add(length)
	for _, conn := range conns {
		clients.Go(func() {
			err := conn.SetDeadline(end.Add(rig.Patience))
			for ; err == nil && time.Now().Before(end); replies.Add(1) {
				err = exchange(conn)
			}
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	clients.Wait()
	if err := failure.Load(); err != nil {
		l.Fatalf("under load: %v", *err)
	}
	return replies.Load()
}

// exchange is far cheaper than net/http, which would leave the contender mostly idle.
func exchange(conn *rig.Conn) error {
	if _, err := conn.Write(smallRequest); err != nil {
		return err
	}
	return checkReply(conn.Reader, smallBody)
}

// checkReply reads a 200 with that body. Whatever followed the body would spoil the next reply.
func checkReply(reader *bufio.Reader, body string) error {
	line, err := reader.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte("HTTP/1.1 200 ")) {
		return fmt.Errorf("the reply begins %q", line)
	}
	for err == nil && string(line) != "\r\n" {
		line, err = reader.ReadSlice('\n')
	}
	if err != nil {
		return err
	}
	got, err := reader.Peek(len(body))
	if err != nil {
		return err
	}
	if string(got) != body {
		return fmt.Errorf("the body is %q", got)
	}
	_, err = reader.Discard(len(body))
	return err
}
