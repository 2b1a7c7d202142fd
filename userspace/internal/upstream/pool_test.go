package upstream

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture is a group of one server, which answers with its peer's address.
type fixture struct {
	*testing.T
	origin *httptest.Server
	pools  *Pools
	group  *Group
	server *server
	log    bytes.Buffer
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t}
	f.origin = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	t.Cleanup(f.origin.Close)
	f.pools = NewPools(new(net.Dialer).DialContext, slog.New(slog.NewTextHandler(&f.log, nil)))
	t.Cleanup(f.pools.Close)
	member := config.Server{URL: f.origin.URL, Address: config.Address{Network: "tcp", Address: f.origin.Listener.Addr().String()}}
	groups, set, err := f.pools.Build(map[string]config.Upstream{"app": {Servers: []config.Server{member}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	f.pools.Activate(set)
	f.group, f.server = groups["app"], groups["app"].members[0].server
	return f
}

// post is never repeated, so it fails if the pool hands out a dead connection.
func (f *fixture) post(worker int) (message.Reply, error) {
	return f.group.RoundTrip(&message.Request{Method: http.MethodPost, Target: []byte("/")}, Call{Worker: worker})
}

func (f *fixture) begin(worker int) message.Reply {
	reply, err := f.post(worker)
	if err != nil {
		f.Fatal(err)
	}
	return reply
}

// finish returns the name of the connection that the reply came on.
func (f *fixture) finish(reply message.Reply) string {
	defer reply.Close()
	name, err := io.ReadAll(reply)
	if err != nil {
		f.Fatal(err)
	}
	return string(name)
}

func TestEachWorkerReusesItsLatestConnection(t *testing.T) {
	f := newFixture(t)
	first, second := f.begin(0), f.begin(0)
	earlier, latest := f.finish(first), f.finish(second)
	if got := f.finish(f.begin(3)); got == earlier || got == latest {
		t.Error("a worker used another's connection")
	}
	if got := f.finish(f.begin(0)); got != latest {
		t.Errorf("used %s, want %s", got, latest)
	}
}

func TestIdleConnectionsExpire(t *testing.T) {
	f := newFixture(t)
	name := f.finish(f.begin(0))
	for _, sweeps := range []int64{maxIdleSweeps / 2, maxIdleSweeps / 2, maxIdleSweeps} {
		for range sweeps {
			f.pools.sweep()
		}
		if kept := f.finish(f.begin(0)) == name; kept != (sweeps < maxIdleSweeps) {
			t.Errorf("after %d sweeps, kept is %v", sweeps, kept)
		}
	}
}

func TestAFullStackTakesNoMore(t *testing.T) {
	stack := new(idleStack)
	for i := range maxIdle + 1 {
		if stack.put(&connection{server: new(server)}) != (i < maxIdle) {
			t.Fatalf("wrong answer to connection %d", i)
		}
	}
}

func TestAClosedConnectionIsNotReused(t *testing.T) {
	f := newFixture(t)
	reply := f.begin(0)
	f.finish(reply)
	f.origin.CloseClientConnections()
	for deadline := time.Now().Add(30 * time.Second); reply.(*exchange).carrier.(*connection).Reusable(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the close never arrived")
		}
	}
	f.finish(f.begin(0))
}

func TestARetiredServerFinishesItsExchangesAndKeepsNothing(t *testing.T) {
	f := newFixture(t)
	reply := f.begin(0)
	f.pools.Activate(&Set{})
	if f.finish(reply) == "" || f.server.idle.of(0).pop() != nil {
		t.Error("want a whole reply and an empty pool")
	}
}

func TestFailuresAreAllCountedButSeldomLogged(t *testing.T) {
	f := newFixture(t)
	f.origin.Close()
	for range 20 {
		if _, err := f.post(0); err == nil {
			t.Fatal("a closed server answered")
		}
	}
	if lines := strings.Count(f.log.String(), "server="+f.origin.URL); f.pools.Failures() != 20 || lines == 0 || lines > 5 {
		t.Errorf("%d failures, and this log:\n%s", f.pools.Failures(), &f.log)
	}
}
