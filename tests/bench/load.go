package main

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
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
func smallOrigin(l *lab) (address string) { return smallOriginOn(rig.Loopback(l)) }

func smallOriginOn(host rig.Host) (address string) {
	address = rig.FreeAddress()
	host.Nginx(address, fmt.Sprintf(
		`server { listen %s backlog=4096; keepalive_requests 1000000000; return 200 "%s"; }`, address, smallBody))
	return address
}

// connect opens connections that end with the lab, and makes one request on each.
func connect(l *lab, address string, s site, count int) []*rig.Conn {
	return connectFrom(l, rig.Loopback(l), address, s, count)
}

func connectFrom(l *lab, host rig.Host, address string, s site, count int) (conns []*rig.Conn) {
	client := s.client()
	for range count {
		conn := host.Connect(address, client)
		rig.Must(l, conn.SetDeadline(time.Now().Add(rig.Patience)))
		rig.Must(l, exchange(conn))
		conns = append(conns, conn)
	}
	return conns
}

// drive keeps one request in flight on every connection for that long, and
// returns the number of replies. Any reply but the expected one fails the lab.
func drive(l *lab, conns []*rig.Conn, length time.Duration) int64 {
	for _, conn := range conns {
		rig.Must(l, conn.SetDeadline(time.Now().Add(length+rig.Patience)))
	}
	return repeat(l, conns, length, exchange)
}

// repeat has all the clients do a step again and again for that long, and
// returns the number of steps. An error fails the lab.
func repeat[Client any](l *lab, clients []Client, length time.Duration, step func(Client) error) int64 {
	var steps atomic.Int64
	var failure atomic.Pointer[error]
	var running sync.WaitGroup
	end := time.Now().Add(length)
	for _, client := range clients {
		running.Go(func() {
			var err error
			for ; err == nil && time.Now().Before(end); steps.Add(1) {
				err = step(client)
			}
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	running.Wait()
	if err := failure.Load(); err != nil {
		l.Fatalf("under load: %v", *err)
	}
	return steps.Load()
}

// stamps tells each message from all others, so that one that is repeated or goes astray shows.
var stamps atomic.Uint64

// stamp rewrites the start of a copy of smallBody, which stays ASCII.
func stamp(message []byte) []byte {
	strconv.AppendUint(message[:0], stamps.Add(1), 10)
	return message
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
