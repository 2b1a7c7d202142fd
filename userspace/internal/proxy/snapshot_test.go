package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// A testProcess is the engine process, with the test as its supervisor.
type testProcess struct {
	*process
	t       *testing.T
	sockets map[string]*os.File
}

func startProcess(t *testing.T) *testProcess {
	p := &testProcess{process: newProcess(nil, slog.New(slog.DiscardHandler)), t: t, sockets: map[string]*os.File{}}
	t.Cleanup(func() {
		stopping, stop := context.WithCancel(context.Background())
		stop()
		p.drain(stopping)
		p.metrics.Close()
		p.log.Close()
	})
	return p
}

// bind returns the address of a new socket that snapshots can name.
func (p *testProcess) bind() string {
	socket := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer socket.Close()
	file := must.Get(socket.(*net.TCPListener).File())
	p.t.Cleanup(func() { file.Close() })
	p.sockets[socket.Addr().String()] = file
	return socket.Addr().String()
}

func (p *testProcess) snapshot(format string, arguments ...any) *ipc.Snapshot {
	p.t.Helper()
	text := fmt.Appendf(nil, format, arguments...)
	parsed, err := config.Parse(config.Sources{Main: "test.yaml", Dir: "/", Files: map[string][]byte{"test.yaml": text}})
	must.Succeed(p.t, err)
	snapshot := &ipc.Snapshot{Config: parsed, Workers: 1, TicketKeys: [][32]byte{{1}}, Sockets: map[config.Address][]*ipc.Descriptor{}}
	for _, listener := range parsed.Listeners {
		for _, address := range listener.Addresses {
			snapshot.Sockets[address] = []*ipc.Descriptor{ipc.Pass(p.sockets[address.Address])}
		}
	}
	return snapshot
}

const saying = "listeners: [{address: %q, routes: [{respond: {body: %s}}]}]"

func (p *testProcess) serve(format string, arguments ...any) {
	p.t.Helper()
	must.Succeed(p.t, p.apply(p.snapshot(format, arguments...), nil))
}

// A client is one connection that is kept alive.
type client struct {
	net.Conn
	t       *testing.T
	replies *bufio.Reader
}

func (p *testProcess) connect(address string) *client {
	conn := must.Get(net.Dial("tcp", address))
	p.t.Cleanup(func() { conn.Close() })
	must.Succeed(p.t, conn.SetDeadline(time.Now().Add(must.Patience)))
	return &client{conn, p.t, bufio.NewReader(conn)}
}

func (c *client) expect(body string) {
	c.t.Helper()
	must.Get(io.WriteString(c, "GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"))
	reply, err := http.ReadResponse(c.replies, nil)
	must.Succeed(c.t, err)
	if got := string(must.Get(io.ReadAll(reply.Body))); got != body {
		c.t.Errorf("the reply says %q, want %q", got, body)
	}
}

func (c *client) expectEnd() {
	c.t.Helper()
	if _, err := c.replies.ReadByte(); err == nil || os.IsTimeout(err) {
		c.t.Errorf("the connection is still open: %v", err)
	}
}

func TestAnOpenConnectionFollowsEachSnapshot(t *testing.T) {
	p := startProcess(t)
	address := p.bind()
	p.serve(saying, address, "first")
	open := p.connect(address)
	open.expect("first")
	p.serve(saying, address, "second")
	open.expect("second")
}

func TestASnapshotThatFailsOrIsRehearsedChangesNothing(t *testing.T) {
	const grown = `
firewall: {limits: [{name: one, connections: 1}]}
listeners:
  - {address: %q, routes: [{respond: {body: second}}]}
  - {address: %q, routes: [{respond: {body: added}}]}`
	for name, test := range map[string]struct {
		spoil   func(*ipc.Snapshot)
		problem string
	}{
		"a rehearsal": {func(s *ipc.Snapshot) { s.Rehearsal = true }, ""},
		"a socket that did not arrive": {func(s *ipc.Snapshot) {
			s.Sockets[s.Config.Listeners[1].Addresses[0]] = []*ipc.Descriptor{{Name: "the socket"}}
		}, "no descriptor left for the socket"},
		"a log that did not arrive, which is the last step": {func(s *ipc.Snapshot) {
			s.AccessLog = &ipc.Descriptor{Name: "the log"}
		}, "no descriptor left for the log"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startProcess(t)
			kept, added := p.bind(), p.bind()
			p.serve(saying, kept, "first")
			spoilt := p.snapshot(grown, kept, added)
			test.spoil(spoilt)
			if err := p.apply(spoilt, nil); (err == nil) != (test.problem == "") || !strings.Contains(fmt.Sprint(err), test.problem) {
				t.Fatalf("the error is %v, want %q", err, test.problem)
			}
			p.connect(kept).expect("first")
			if len(p.listeners) != 1 || p.gate.quotas.exist() {
				t.Errorf("there are %d listeners, and quotas: %v", len(p.listeners), p.gate.quotas.exist())
			}

			p.serve(grown, kept, added)
			p.connect(added).expect("added")
			if !p.gate.quotas.exist() {
				t.Error("the whole snapshot brought no quota")
			}
		})
	}
}

func TestAListenerThatASnapshotDropsClosesItsIdleConnections(t *testing.T) {
	p := startProcess(t)
	dropped, added := p.bind(), p.bind()
	p.serve(saying, dropped, "first")
	idle := p.connect(dropped)
	idle.expect("first")
	p.serve(saying, added, "second")
	idle.expectEnd()
	p.connect(added).expect("second")
}

func TestAnAddressGoesToAnotherProtocolAndBack(t *testing.T) {
	p := startProcess(t)
	front, back := p.bind(), p.bind()
	p.serve(saying, front, "first")
	idle := p.connect(front)
	idle.expect("first")

	p.serve(`listeners:
  - {address: %q, protocol: tcp, routes: [{proxy: "tcp://%s"}]}
  - {address: %[2]q, routes: [{respond: {body: relayed}}]}`, front, back)
	idle.expectEnd()
	p.connect(front).expect("relayed")

	p.serve(saying, front, "again")
	again := p.connect(front)
	again.expect("again")
	again.expect("again") // the servers that drained would have closed it
}

func TestFiguresAreRefusedBeforeTheFirstSnapshot(t *testing.T) {
	p := startProcess(t)
	var answer ipc.Event
	if p.execute(ipc.Command{Report: true}, &answer) == nil {
		t.Error("a report was given")
	}
	must.Succeed(t, p.execute(ipc.Command{Snapshot: p.snapshot(saying, p.bind(), "first"), Report: true}, &answer))
	if answer.Report.Workers != 1 {
		t.Errorf("the report has %d workers", answer.Report.Workers)
	}
}
