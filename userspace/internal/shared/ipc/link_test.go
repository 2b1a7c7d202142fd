package ipc

import (
	"bytes"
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
	"time"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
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

func TestASnapshotArrivesWholeButForItsText(t *testing.T) {
	supervisor, engine := connect(t)
	text := "listeners:\n- address: ':1'\n  routes: {proxy: 'http://127.0.0.1:2'}\n- address: ':2'\n  routes:\n"
	for i := range 1000 { // many frames
		text += fmt.Sprintf("  - {host: h%d.test, max_body: 1KiB, routes: [{path: /a, routes: {files: /srv}}, {respond: {body: b}}]}\n", i)
	}
	sent, err := config.Parse(config.Sources{Main: "main", Dir: "/", Files: map[string][]byte{"main": []byte(text)}})
	if err != nil {
		t.Fatal(err)
	}
	go supervisor.Send(Command{Snapshot: &Snapshot{Config: sent}}) //nolint:errcheck // Receive would fail too
	received, err := engine.Receive()
	if err != nil {
		t.Fatal(err)
	}
	want := *sent
	if want.Sources = (config.Sources{}); !reflect.DeepEqual(*received.Snapshot.Config, want) || len(want.Listeners[1].Routes) != 1000 {
		t.Error("the configuration has changed")
	}
}

func TestAnAnswerMayGrowWithTheConfigurationAndALargerOneFailsAlone(t *testing.T) {
	supervisor, engine := connect(t)
	exchange := func(event Event) (Event, error) {
		t.Helper()
		go engine.Send(event) //nolint:errcheck // Receive would fail too
		arrival, err := supervisor.Receive()
		if err != nil || arrival.ID != event.ID {
			t.Fatalf("received the ID %d, %v", arrival.ID, err)
		}
		return arrival.Decode()
	}
	large := Event{ID: 1, Error: strings.Repeat("x", eventSize)}
	if _, err := exchange(large); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
	upstreams := map[string]config.Upstream{"a": {Servers: make([]config.Server, 1)}}
	if err := supervisor.Send(Command{Snapshot: &Snapshot{Config: &config.Config{Upstreams: upstreams}}}); err != nil {
		t.Fatal(err)
	}
	if got, err := exchange(large); err != nil || got.Error != large.Error {
		t.Errorf("got %d bytes, %v", len(got.Error), err)
	}
	unwritable := Event{ID: 2, Renewed: []report.Certificate{{Expires: new(time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC))}}}
	if got, err := exchange(unwritable); err != nil || !strings.Contains(got.Error, "cannot write") {
		t.Errorf("got %+v, %v", got, err)
	}
}

func frame(event Event) []byte {
	encoded, _ := json.Marshal(event)
	return append(eventHead(event.ID, len(encoded)), encoded...)
}

func readEvent(r io.Reader) (Event, error) {
	arrival, err := readArrival(r, func() int64 { return eventSize })
	if err != nil {
		return Event{}, err
	}
	return arrival.Decode()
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
