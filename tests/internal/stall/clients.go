package stall

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

const upgradeFields = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: c3RhbGxlZCBjbGllbnRzIQ==\r\n"

var (
	fillerFields = strings.Repeat("X-Filler: "+strings.Repeat("x", 990)+"\r\n", 30)
	longRange    = "Range: bytes=" + strings.Repeat("0-0,", 15_000) + "0-0\r\n"
)

func (c *client) sendAndStall(address, text string) error {
	conn, err := c.connect(address)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	return c.stall(conn)
}

func (c *client) stall(conn *net.TCPConn) error {
	c.begun()
	return awaitHangUp(conn)
}

func (c *client) connectAndStall() error { return c.sendAndStall(c.TCP, "") }

func (c *client) beginHead() error {
	return c.sendAndStall(c.Plain, c.head(http.MethodGet, SmallPath, fillerFields))
}

func (c *client) callAndStall() error {
	var calls []byte
	for id := range uint32(80) {
		calls = rpcwire.Frame{ID: id + 1, Method: largeMethod}.Append(calls)
	}
	return c.sendAndStall(c.RPC, string(calls))
}

func getAndStall(path, fields string) func(*client) error {
	return func(c *client) error {
		conn, _, err := c.get(path, fields)
		if err != nil {
			return err
		}
		return c.stall(conn)
	}
}

func (c *client) idle() error {
	conn, response, err := c.get(SmallPath, "")
	if _, err := rig.Whole(response, err); err != nil {
		return err
	}
	return c.stall(conn)
}

// subscribeAndStall also publishes, so that each subscriber adds to the queues of all.
func subscribeAndStall(fields string) func(*client) error {
	return func(c *client) error {
		conn, _, err := c.get(hubPath, fields)
		if err != nil {
			return err
		}
		message := large()[:16<<10]
		post := c.head(http.MethodPost, hubPath, fmt.Sprintf("Authorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", hubToken, len(message), message))
		publisher, err := c.connect(c.Plain)
		for i := 0; i < 8 && err == nil; i++ {
			_, err = rig.Whole(ask(publisher, post))
		}
		if err != nil {
			return err
		}
		publisher.Close()
		return c.stall(conn)
	}
}

func (c *client) askForRanges() error {
	conn, response, err := c.get(SmallFile, longRange)
	if err == nil {
		c.begun()
	}
	for request := c.head(http.MethodGet, SmallFile, longRange+"\r\n"); ; response, err = ask(conn, request) {
		if _, err := rig.Whole(response, err); err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// get reads no further than the first 4 KiB of the reply.
func (c *client) get(path, fields string) (*net.TCPConn, *http.Response, error) {
	conn, err := c.connect(c.Plain)
	if err != nil {
		return nil, nil, err
	}
	response, err := ask(conn, c.head(http.MethodGet, path, fields+"\r\n"))
	return conn, response, err
}

func ask(conn net.Conn, request string) (*http.Response, error) {
	if _, err := io.WriteString(conn, request); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	return response, err
}
