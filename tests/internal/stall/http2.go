package stall

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	streamCount = 100
	frameSize   = 16 << 10
)

// streams is an HTTP/2 client that keeps 100 requests open. It obeys the server's windows, so that
// it is never cut off for breaking the protocol.
type streams struct {
	path    string
	field   hpack.HeaderField
	repeats int // of field in each request

	announce, upload int // the length of each request's body, and how much of it is sent

	window  uint32        // for each reply
	trickle bool          // whether each window opens by a byte after each pause
	deaf    bool          // whether the socket is left unread
	pause   time.Duration // before ended streams are replaced, if not pace
}

// A session belongs to one goroutine. Write errors stay in out until it is flushed.
type session struct {
	streams
	*client
	out     *bufio.Writer
	framer  *http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder

	open                map[uint32]*upload
	nextID              uint32
	credit, firstCredit int // what the server allows on the connection, and on a new stream
}

type upload struct{ left, credit int }

func (s streams) run(c *client) error {
	socket, err := c.connect(c.Secure)
	if err != nil {
		return err
	}
	conn := c.overHTTP2(socket)
	h := &session{streams: s, client: c, out: bufio.NewWriter(conn), open: map[uint32]*upload{}, nextID: 1, credit: defaultWindow, firstCredit: defaultWindow}
	h.framer, h.encoder = http2.NewFramer(h.out, bufio.NewReader(conn)), hpack.NewEncoder(&h.block)
	if err := h.greet(); err != nil {
		return err
	}
	h.request()
	if err := h.out.Flush(); err != nil {
		return err
	}
	if s.deaf {
		return c.stall(socket)
	}
	c.begun()
	return h.serve()
}

// greet returns once the server's settings are acknowledged.
func (h *session) greet() error {
	_, _ = h.out.WriteString(http2.ClientPreface)
	_ = h.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: h.window})
	_ = h.framer.WriteWindowUpdate(0, widestWindow-defaultWindow)
	if err := h.out.Flush(); err != nil {
		return err
	}
	frame, err := h.framer.ReadFrame()
	if err != nil {
		return err
	}
	return h.hear(frame)
}

func (h *session) serve() error {
	// A frame is valid until the next is read, so the reader waits for heard.
	frames, heard, failed := make(chan http2.Frame, 1), make(chan struct{}, 1), make(chan error, 1)
	defer close(heard)
	go func() {
		for more := true; more; _, more = <-heard {
			frame, err := h.framer.ReadFrame()
			if err != nil {
				failed <- err
				return
			}
			frames <- frame
		}
	}()
	ticker := time.NewTicker(cmp.Or(h.pause, pace))
	defer ticker.Stop()
	for {
		h.sendBodies()
		if err := h.out.Flush(); err != nil {
			return err
		}
		select {
		case err := <-failed:
			return err
		case frame := <-frames:
			if err := h.hear(frame); err != nil {
				return err
			}
			heard <- struct{}{}
		case <-ticker.C:
			h.tick()
		}
	}
}

func (h *session) tick() {
	if h.trickle {
		for id := range h.open {
			_ = h.framer.WriteWindowUpdate(id, 1)
		}
	}
	if h.returns {
		h.request()
	}
}

func (h *session) hear(frame http2.Frame) error {
	id := frame.Header().StreamID
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		if size, ok := frame.Value(http2.SettingInitialWindowSize); ok {
			for _, body := range h.open {
				body.credit += int(size) - h.firstCredit
			}
			h.firstCredit = int(size)
		}
		if !frame.IsAck() {
			return h.framer.WriteSettingsAck()
		}
	case *http2.WindowUpdateFrame:
		if id == 0 {
			h.credit += int(frame.Increment)
		} else if body := h.open[id]; body != nil {
			body.credit += int(frame.Increment)
		}
	case *http2.PingFrame:
		return h.framer.WritePing(true, frame.Data)
	case *http2.GoAwayFrame:
		return fmt.Errorf("GOAWAY with %v", frame.ErrCode)
	case *http2.RSTStreamFrame:
		delete(h.open, id)
	case interface{ StreamEnded() bool }:
		if frame.StreamEnded() && h.announce == 0 { // An unfinished upload stays open until it is reset.
			delete(h.open, id)
		}
	}
	return nil
}

// request opens as many streams as are missing.
func (h *session) request() {
	for ; len(h.open) < streamCount; h.nextID += 2 {
		h.open[h.nextID] = &upload{h.upload, h.firstCredit}
		_ = h.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: h.nextID, BlockFragment: h.encodeHead(), EndHeaders: true, EndStream: h.announce == 0})
	}
}

func (h *session) encodeHead() []byte {
	h.block.Reset()
	// Only the repeated field enters the table, where it takes nearly all the room.
	add := func(name, value string) {
		_ = h.encoder.WriteField(hpack.HeaderField{Name: name, Value: value, Sensitive: true})
	}
	if h.announce > 0 {
		add(":method", http.MethodPost)
	} else {
		add(":method", http.MethodGet)
	}
	add(":scheme", "https")
	add(":authority", rig.ServerName)
	add(":path", h.path)
	if h.announce > 0 {
		add("content-length", strconv.Itoa(h.announce))
	}
	if client := h.ForwardedFor(); client != "" {
		add("x-forwarded-for", client)
	}
	for range h.repeats {
		_ = h.encoder.WriteField(h.field)
	}
	return h.block.Bytes()
}

// sendBodies gives each stream a frame in turn, for as long as the windows allow.
func (h *session) sendBodies() {
	for sent := h.upload > 0; sent; {
		sent = false
		for id, body := range h.open {
			if size := min(body.left, body.credit, h.credit, frameSize); size > 0 {
				body.left, body.credit, h.credit = body.left-size, body.credit-size, h.credit-size
				sent = h.framer.WriteData(id, false, large()[:size]) == nil
			}
		}
	}
}
