package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// The protocol's first window, and the larger ones that the client offers, as a browser does.
const (
	firstWindow      = 65_535
	streamWindow     = 6 << 20
	connectionWindow = 15 << 20
)

// A call is a small request, and what its reply must still bring.
type call struct {
	fields      []hpack.HeaderField
	body, reply []byte
	trailer     hpack.HeaderField // if the reply must end with one
	answered    bool              // whether the status has come
}

// http2Client needs one goroutine for all its streams. net/http would leave
// the contender mostly idle, and h2load compares no bodies.
type http2Client struct {
	conn       net.Conn
	output     *bufio.Writer
	framer     *http2.Framer
	encoder    *hpack.Encoder
	block      bytes.Buffer
	next       func() call
	open       map[uint32]*call
	nextID     uint32
	sendWindow int
	received   uint32 // since the last window update
}

// gatheringSocket calls idle only when it has handed out all that has arrived. Requests then leave
// together, however the proxy divides its replies into TLS records.
type gatheringSocket struct {
	net.Conn
	input *bufio.Reader
	idle  func() error
}

func (s gatheringSocket) Read(room []byte) (int, error) {
	if s.input.Buffered() == 0 {
		if err := s.idle(); err != nil {
			return 0, err
		}
	}
	return s.input.Read(room)
}

// dialHTTP2 opens a connection that ends with the lab.
func dialHTTP2(l rig.T, address string, settings *tls.Config, next func() call) *http2Client {
	c := &http2Client{next: next, open: map[uint32]*call{}, nextID: 1, sendWindow: firstWindow}
	socket := rig.Loopback(l).Connect(address, nil).Conn
	settings.NextProtos = []string{"h2"}
	conn := tls.Client(gatheringSocket{socket, bufio.NewReaderSize(socket, 128<<10), func() error { return c.output.Flush() }}, settings)
	c.conn, c.output, c.encoder = conn, bufio.NewWriterSize(conn, 16<<10), hpack.NewEncoder(&c.block)
	must.Succeed(l, errors.Join(conn.SetDeadline(time.Now().Add(rig.Patience)), conn.Handshake()))

	c.framer = http2.NewFramer(c.output, conn)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	c.framer.SetReuseFrames()
	_, err := c.output.WriteString(http2.ClientPreface)
	must.Succeed(l, errors.Join(err,
		c.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow}),
		c.framer.WriteWindowUpdate(0, connectionWindow-firstWindow), c.output.Flush()))
	return c
}

// driveStreams is drive for HTTP/2.
func driveStreams(l *lab, clients []*http2Client, length time.Duration) int64 {
	var total atomic.Int64
	var running sync.WaitGroup
	end := time.Now().Add(length)
	for _, c := range clients {
		running.Go(func() {
			calls, err := c.callUntil(end)
			if err != nil {
				l.Errorf("under load: %v", err)
			}
			total.Add(calls)
		})
	}
	running.Wait()
	return total.Load()
}

// callUntil keeps http2Streams calls in flight, and then waits for the last replies.
func (c *http2Client) callUntil(end time.Time) (calls int64, err error) {
	const largestBody = 1 << 10
	err = c.conn.SetDeadline(end.Add(rig.Patience))
	for err == nil {
		switch more := len(c.open) < http2Streams && time.Now().Before(end); {
		case more && c.sendWindow >= largestBody:
			calls++
			err = c.send(c.next())
		case more || len(c.open) > 0:
			err = c.receive()
		default:
			return calls, c.output.Flush()
		}
	}
	return calls, err
}

func (c *http2Client) send(request call) error {
	id := c.nextID
	c.nextID += 2
	c.open[id] = &request
	c.block.Reset()
	for _, field := range request.fields {
		_ = c.encoder.WriteField(field) // A buffer takes everything.
	}
	err := c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.block.Bytes(), EndHeaders: true, EndStream: request.body == nil})
	if err != nil || request.body == nil {
		return err
	}
	c.sendWindow -= len(request.body)
	return c.framer.WriteData(id, true, request.body)
}

func (c *http2Client) receive() error {
	frame, err := c.framer.ReadFrame()
	if err != nil {
		return err
	}
	switch frame := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.advance(frame.StreamID, frame.Fields, nil, frame.StreamEnded())
	case *http2.DataFrame:
		c.received += frame.Length
		if c.received > connectionWindow/2 {
			err, c.received = c.framer.WriteWindowUpdate(0, c.received), 0
		}
		return errors.Join(err, c.advance(frame.StreamID, nil, frame.Data(), frame.StreamEnded()))
	case *http2.WindowUpdateFrame:
		if frame.StreamID == 0 {
			c.sendWindow += int(frame.Increment)
		}
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			return c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		return c.framer.WritePing(true, frame.Data)
	case *http2.RSTStreamFrame:
		if c.open[frame.StreamID] != nil {
			return fmt.Errorf("the proxy reset a stream: %v", frame.ErrCode)
		}
	case *http2.GoAwayFrame:
		return fmt.Errorf("the proxy ends the connection: %v %s", frame.ErrCode, frame.DebugData())
	}
	return nil
}

// advance checks the fields or the data of one frame against what its call expects.
func (c *http2Client) advance(id uint32, fields []hpack.HeaderField, data []byte, ended bool) error {
	call := c.open[id]
	switch {
	case call == nil:
		return fmt.Errorf("a reply on stream %d, which is not open", id)
	case !call.answered && !slices.Contains(fields, hpack.HeaderField{Name: ":status", Value: "200"}):
		return fmt.Errorf("the reply begins %v", fields)
	case !bytes.HasPrefix(call.reply, data):
		return fmt.Errorf("%d bytes before its end, the body is %.200q", len(call.reply), data)
	}
	call.answered, call.reply = true, call.reply[len(data):]
	switch {
	case !ended:
		return nil
	case len(call.reply) > 0:
		return fmt.Errorf("the reply ends %d bytes early, with %v", len(call.reply), fields)
	case call.trailer.Name != "" && !slices.Contains(fields, call.trailer):
		return fmt.Errorf("the reply ends with %v", fields)
	}
	delete(c.open, id)
	return nil
}
