package hub

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cutwater/cutwater/protocols/sse"
	"github.com/cutwater/cutwater/protocols/websocket"
)

// bookkeeping is more than the memory of a message's structures and of a channel's together.
const bookkeeping = 768

// A Message is what was published, in the form that each protocol sends.
type Message struct {
	// Frame is for a WebSocket.
	Frame *websocket.Prepared
	// Event is for SSE. Its first caller encodes it, since the id is known only under the hub's lock.
	Event func() (sse.Prepared, error)
	// Size is the length of the text.
	Size int

	id     uint64
	memory int // at most, with both forms
}

func newMessage(eventType string, text []byte) (*Message, error) {
	event := sse.Event{Type: eventType, Data: string(text)}
	if err := event.Validate(); err != nil {
		return nil, err
	}
	frame, err := websocket.Prepare(websocket.Text, text)
	if err != nil {
		return nil, err
	}
	lines := strings.Count(event.Data, "\n") + strings.Count(event.Data, "\r")
	m := &Message{Frame: frame, Size: len(text), memory: bookkeeping + len(eventType) + 2*len(text) + lines*len("data: ")}
	m.Event = sync.OnceValues(func() (sse.Prepared, error) {
		event.ID = strconv.FormatUint(m.id, 10)
		return sse.Prepare(event)
	})
	return m, nil
}

// An extent measures a run of messages.
type extent struct{ messages, bytes, memory int64 }

// A link is one place in a channel's chain. The last is empty, so that whoever has caught up holds no
// message. Links that nobody has reached stay, and the rest are garbage.
type link struct {
	start   extent // of all that came before
	message *Message
	next    atomic.Pointer[link] // message may be read once this is set
}

// fill returns the new last link.
func (l *link) fill(m *Message) *link {
	next := &link{start: extent{l.start.messages + 1, l.start.bytes + int64(m.Size), l.start.memory + int64(m.memory)}}
	l.message = m
	l.next.Store(next)
	return next
}
