package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/gorilla/websocket"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var webSocketRows = []row{
	costRow("websocket/message", "CPU for each proxied 128-byte WebSocket message, 256 connections", 1, compare(echoSite, messageCost)),
	{name: "websocket/idle", work: "memory for each idle proxied WebSocket, KiB", rounds: 1, atMost: 5, prepare: compare(echoSite, idleWebSocketCost)},
}

// socketBuffer holds a whole message, and keeps thousands of the load's sockets small.
const socketBuffer = 512

var upgrader = websocket.Upgrader{ReadBufferSize: socketBuffer, WriteBufferSize: socketBuffer}

func messageCost(l *lab, p proxy, s site) func(*lab) float64 {
	address := rig.FreeAddress()
	server := p.start(l, address, s)
	clients := connectEchoes(l, address, 256)
	driveEchoes(l, clients, l.slice)
	processes := server.Tree()
	return func(l *lab) float64 {
		return cpuForEach(l, processes, func() int64 { return 2 * driveEchoes(l, clients, l.slice) }) // Each crosses the proxy twice.
	}
}

func idleWebSocketCost(_ *lab, p proxy, s site) func(*lab) float64 {
	return func(l *lab) float64 {
		address := rig.FreeAddress()
		server := p.start(l, address, s)
		connectEchoes(l, address, 1)
		processes := server.Tree()
		before := resident(l, processes)
		clients := connectEchoes(l, address, max(l.idle/2, 1)) // Each takes two sockets, here and there.
		time.Sleep(time.Second)
		after := resident(l, processes)
		for _, client := range clients { // Closing idle connections would be a way to cheat.
			client.renew(l, 0)
			must.Succeed(l, client.echo())
		}
		return (after - before) / 1024 / float64(len(clients))
	}
}

// echoSite starts an origin that sends back each message of smallBody's size.
func echoSite(l *lab) site {
	return site{upgrades: true, origin: rig.Loopback(l).Serve(func(w http.ResponseWriter, r *http.Request) {
		conn, err := upgrader.Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for buffer := make([]byte, socketBuffer); err == nil; {
			var message []byte
			if message, err = readText(conn, buffer); err == nil {
				err = conn.WriteMessage(websocket.TextMessage, message)
			}
		}
	})}
}

// readText reads a text message that is shorter than the buffer.
func readText(conn *websocket.Conn, buffer []byte) ([]byte, error) {
	kind, message, err := conn.NextReader()
	if err != nil {
		return nil, err
	}
	for filled := 0; kind == websocket.TextMessage && filled < len(buffer); {
		n, err := message.Read(buffer[filled:])
		if filled += n; err == io.EOF {
			return buffer[:filled], nil
		} else if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("a message of opcode %d is not short text", kind)
}

// dialWebSocket opens a WebSocket that ends with the lab.
func dialWebSocket(l *lab, address string) *websocket.Conn {
	dialer := websocket.Dialer{
		ReadBufferSize: socketBuffer, WriteBufferSize: socketBuffer, HandshakeTimeout: rig.Patience,
		NetDial: func(_, address string) (net.Conn, error) { return rig.Loopback(l).Dial(address, rig.Patience) },
	}
	conn, _, err := dialer.Dial("ws://"+address+"/channel", nil)
	must.Succeed(l, err)
	l.Cleanup(func() { conn.Close() })
	return conn
}

type echoClient struct {
	conn         *websocket.Conn
	sent, buffer []byte
}

// connectEchoes opens WebSockets, and has one message echoed on each.
func connectEchoes(l *lab, address string, count int) (clients []echoClient) {
	for range count {
		client := echoClient{dialWebSocket(l, address), []byte(smallBody), make([]byte, socketBuffer)}
		client.renew(l, 0)
		must.Succeed(l, client.echo())
		clients = append(clients, client)
	}
	return clients
}

// driveEchoes is drive for WebSockets.
func driveEchoes(l *lab, clients []echoClient, length time.Duration) int64 {
	for _, client := range clients {
		client.renew(l, length)
	}
	return repeat(l, clients, length, echoClient.echo)
}

// renew moves the deadline, for work of that length.
func (c echoClient) renew(l *lab, length time.Duration) {
	must.Succeed(l, c.conn.SetReadDeadline(time.Now().Add(length+rig.Patience)))
}

func (c echoClient) echo() error {
	if err := c.conn.WriteMessage(websocket.TextMessage, stamp(c.sent)); err != nil {
		return err
	}
	got, err := readText(c.conn, c.buffer)
	if err != nil {
		return err
	}
	return checkEcho(got, c.sent)
}

func checkEcho(got, sent []byte) error {
	if !bytes.Equal(got, sent) {
		return fmt.Errorf("sent %q, and got %q", sent, got)
	}
	return nil
}
