package ipc

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

func connect(t *testing.T) (*SupervisorEnd, *EngineEnd) {
	t.Helper()
	supervisor, file, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	conn, err := unixConn(file)
	if err != nil {
		t.Fatal(err)
	}
	engine := &EngineEnd{link{conn: conn}}
	t.Cleanup(func() { supervisor.Close(); engine.Close() })
	return supervisor, engine
}

func TestEachDescriptorArrivesUnderItsOwnAddress(t *testing.T) {
	supervisor, engine := connect(t)
	snapshot := &Snapshot{Config: &config.Config{}, Sockets: map[config.Address][]*Descriptor{}}
	// More descriptors than one message can carry.
	for port := range 150 {
		address := config.Address{Network: "tcp", Address: fmt.Sprint(":", port)}
		snapshot.Config.Listeners = append(snapshot.Config.Listeners, config.Listener{Addresses: []config.Address{address}})
		for worker := range 2 {
			path := filepath.Join(t.TempDir(), "socket")
			if err := os.WriteFile(path, fmt.Append(nil, address, "#", worker), 0o600); err != nil {
				t.Fatal(err)
			}
			file, err := os.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			snapshot.Sockets[address] = append(snapshot.Sockets[address], Pass(file))
		}
	}
	sent := make(chan error, 2)
	go func() {
		sent <- supervisor.Send(Command{ID: 1, Snapshot: snapshot})
		sent <- supervisor.Send(Command{ID: 2, Report: true})
	}()

	first, err := engine.Receive()
	if err != nil || len(first.descriptors()) != 300 {
		t.Fatalf("received %d descriptors, %v", len(first.descriptors()), err)
	}
	defer first.Close()
	for address, descriptors := range first.Snapshot.Sockets {
		for worker, descriptor := range descriptors {
			file, err := descriptor.File()
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := io.ReadAll(file); string(got) != fmt.Sprint(address, "#", worker) {
				t.Errorf("socket %d of %s is %q", worker, address, got)
			}
		}
	}
	if second, err := engine.Receive(); err != nil || second.ID != 2 || !second.Report {
		t.Errorf("the next command is %+v, %v", second, err)
	}
	for range 2 {
		if err := <-sent; err != nil {
			t.Error(err)
		}
	}
}

func TestAnOversizedEventIsRefusedByItsLength(t *testing.T) {
	supervisor, engine := connect(t)
	if err := binary.Write(engine.conn, binary.LittleEndian, uint32(maxEventSize+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := supervisor.Receive(); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func frame(event Event) []byte {
	encoded, _ := json.Marshal(event)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), encoded...)
}

func TestAnEventIsReadWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		event := Event{
			ID:      rapid.Uint64().Draw(t, "id"),
			Offence: &Offence{Client: netip.MustParseAddr("198.18.0.1"), Limit: rapid.String().Draw(t, "limit")},
		}
		whole := frame(event)
		if got, err := readEvent(iotest.OneByteReader(bytes.NewReader(whole))); err != nil || !reflect.DeepEqual(got, event) {
			t.Fatalf("got %+v, %v", got, err)
		}
		cut := rapid.IntRange(0, len(whole)-1).Draw(t, "cut")
		if _, err := readEvent(bytes.NewReader(whole[:cut])); err == nil {
			t.Fatal("a truncated event was accepted")
		}
	})
}

func FuzzReadEvent(f *testing.F) {
	f.Add(frame(Event{ID: 1, Report: &Report{Driver: "epoll"}}))
	f.Add(frame(Event{Offence: &Offence{Client: netip.MustParseAddr("2001:db8::1"), Limit: "app"}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		event, err := readEvent(bytes.NewReader(data))
		if err != nil {
			return
		}
		if again, err := readEvent(bytes.NewReader(frame(event))); err != nil || !bytes.Equal(frame(again), frame(event)) {
			t.Errorf("%+v came back as %+v, %v", event, again, err)
		}
	})
}
