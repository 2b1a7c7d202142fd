package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

// hasty is how far above the usual ports the listeners are whose timeouts are short enough to run out.
const hasty = 10000

// dawdle is a slow client's pause between two pieces.
const dawdle = 20 * time.Millisecond

// The ways for a client to leave.
var departures = []func(*net.TCPConn) error{
	(*net.TCPConn).Close,
	func(conn *net.TCPConn) error { return errors.Join(conn.SetLinger(0), conn.Close()) },
	pullCable,
}

// pullCable closes a connection without sending anything.
func pullCable(conn *net.TCPConn) error {
	// In repair mode reads and writes fail, so a client library may close the connection first.
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_REPAIR, 1) })
	return errors.Join(controlErr, err)
}

// startUnruly adds slow clients, who must be served, and vanishing ones, who must be forgotten.
func (m *mix) startUnruly() {
	m.t.Helper()
	m.every(time.Millisecond, m.postSlowly)
	for _, client := range slices.Concat(postClients, streamClients) {
		client.port += hasty
		m.vanishEachWay(func() (net.Conn, error) {
			c, err := m.call(client)
			if err != nil {
				return nil, err
			}
			return c.Conn, c.exchange()
		})
	}
	post := postText("/", strings.Repeat("x", 256<<10))
	for _, cut := range []struct {
		port uint16
		text string
	}{
		{mixPlain, ""},
		{mixPlain, post[:20]},
		{mixPlain, post[:1000]},
		{mixPlain, post}, // It leaves the reply unread.
		{mixSecure, "\x16\x03\x01\x02\x00\x01"},
		{mixRPC, string(requestFrame(1, 1, "hello").Append(nil)[:9])},
	} {
		m.vanishEachWay(func() (net.Conn, error) {
			conn, err := m.client.Open(m.port(cut.port+hasty), nil)
			if err != nil {
				return nil, err
			}
			return conn.Conn, conn.Send(cut.text)
		})
	}
}

func (m *mix) vanishEachWay(arrive func() (net.Conn, error)) {
	m.t.Helper()
	turn := 0
	m.every(100*time.Millisecond, func() error {
		conn, err := arrive()
		if err != nil {
			return err
		}
		turn++
		return departures[turn%len(departures)](conn.(*net.TCPConn))
	})
}

// postSlowly sends its head in pieces, and reads in pieces a reply that outgrows the sockets' buffers.
func (m *mix) postSlowly() error {
	conn, err := m.client.Open(m.port(mixPlain), nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	body := strings.Repeat(fmt.Sprintf("%08d", m.numbers.Add(1)), 128<<10)
	post := postText("/", body)
	for _, piece := range []string{post[:3], post[3:20], post[20:50], post[50:1000], post[1000:]} {
		if err := conn.Send(piece); err != nil {
			return err
		}
		time.Sleep(dawdle)
	}
	return check(body)(rig.Whole(http.ReadResponse(bufio.NewReaderSize(slowReader{conn}, 64<<10), nil)))
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(buffer []byte) (int, error) {
	time.Sleep(dawdle)
	return r.Reader.Read(buffer[:min(len(buffer), 64<<10)])
}
