package ipc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An event is its ID in 64 bits, a length in 64 bits, and that many bytes of JSON. The ID stands outside,
// so that an answer that cannot be read fails its own call and nothing else.

const (
	// An event may have eventSize, and itemSize more for each server and ACME host. So the supervisor's
	// own configuration, and not the engine, says how much it will hold.
	eventSize = 16 << 20
	itemSize  = 2 << 10
	// itemTime is some twenty times what an idle machine takes to report one.
	itemTime = 100 * time.Microsecond
)

// Send writes an event. It leaves a report to another goroutine, so that no command waits for that. The
// supervisor asks for one of each kind at a time.
func (e *EngineEnd) Send(event Event) error {
	if event.Report == nil && event.Upstreams == nil {
		return e.send(event)
	}
	go func() {
		if e.send(event) != nil {
			e.Close() // nothing can follow half an event
		}
	}()
	return nil
}

func (e *EngineEnd) send(event Event) error {
	encoded, err := json.Marshal(event)
	if err != nil {
		encoded, _ = json.Marshal(Event{Error: "the engine cannot write its answer: " + err.Error()})
	}
	e.writing.Lock()
	defer e.writing.Unlock()
	return e.write(eventHead(event.ID, len(encoded)), encoded)
}

func eventHead(id uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, id), uint64(size))
}

// An Arrival is an event that has not been decoded yet.
type Arrival struct {
	ID      uint64
	encoded []byte
	refusal error
}

// Decode returns the event.
func (a Arrival) Decode() (event Event, err error) {
	if a.refusal != nil {
		return event, a.refusal
	}
	err = json.Unmarshal(a.encoded, &event)
	event.ID = a.ID
	return event, err
}

// Receive waits for the next event.
func (s *SupervisorEnd) Receive() (Arrival, error) {
	return readArrival(s.conn, func() int64 { return eventSize + itemSize*s.reported.Load() })
}

// readArrival asks for the limit late, since a snapshot may raise it during the wait.
func readArrival(r io.Reader, limit func() int64) (Arrival, error) {
	var head struct{ ID, Size uint64 }
	if err := binary.Read(r, binary.LittleEndian, &head); err != nil {
		return Arrival{}, err
	}
	arrival, size := Arrival{ID: head.ID}, int64(min(head.Size, 1<<62))
	if most := limit(); size > most {
		arrival.refusal = fmt.Errorf("the engine's answer of %d bytes is over the limit of %d", size, most)
		_, err := io.CopyN(io.Discard, r, size)
		return arrival, err
	}
	var encoded bytes.Buffer
	_, err := io.CopyN(&encoded, r, size)
	arrival.encoded = encoded.Bytes()
	return arrival, err
}

// ReportTime is how much longer than usual a report may take, for the size of the configuration.
func (s *SupervisorEnd) ReportTime() time.Duration {
	return time.Duration(s.reported.Load()) * itemTime
}

// expectReportsOn lowers nothing, since the engine may refuse the configuration. It needs the writing lock.
func (s *SupervisorEnd) expectReportsOn(c *config.Config) {
	items := 0
	for _, upstream := range c.Upstreams {
		items += len(upstream.Servers)
	}
	for _, listener := range c.Listeners {
		if listener.TLS != nil && listener.TLS.ACME != nil {
			items += len(listener.TLS.ACME.Hosts)
		}
	}
	s.reported.Store(max(s.reported.Load(), int64(items)))
}
