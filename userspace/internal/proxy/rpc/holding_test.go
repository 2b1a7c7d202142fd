package rpc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/rpcwire"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/internal/testhost"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/budget"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

const (
	mib = 1 << 20

	// The methods that go to each server.
	generous = 1 // answers with as many MiB as the request has bytes
	frozen   = 2 // reads nothing
	slow     = 3 // reads a request every 100 ms

	routes = `
listeners:
  - address: 127.0.0.1:9000
    protocol: rpc
    routes:
      - {rpc_methods: 1, max_message: 16MiB, proxy: "rpc://198.18.0.1:1"}
      - {rpc_methods: 2, proxy: cold}
      - {rpc_methods: 3, proxy: "rpc://198.18.0.3:1"}
upstreams: {cold: {servers: ["rpc://198.18.0.2:1"]}}`
)

var (
	zeros        = make([]byte, 16*mib)
	someone      = netip.MustParseAddr("198.18.1.1")
	trustedProxy = netip.MustParseAddr("198.19.0.1")
)

// A stage is a proxy between pipes, which hold no bytes of their own.
type stage struct {
	routing.Sources
	t      *testing.T
	shared *routing.Shared
	server Server
}

func (*stage) Trusted(a netip.Addr) bool { return a == trustedProxy }
func (*stage) Exempt(netip.Addr) bool    { return true }

func onStage(t *testing.T, test func(s *stage)) {
	path := filepath.Join(t.TempDir(), "cutwater.yaml")
	if err := os.WriteFile(path, []byte(routes), 0o600); err != nil {
		t.Fatal(err)
	}
	settings := must.Get(config.Load(path, config.Options{}))
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t}
		s.shared = routing.New(routing.Host{Dial: s.dial, Worker: func(context.Context) int { return 0 }, Logger: slog.New(slog.DiscardHandler), Sources: s})
		defer s.shared.Close()
		upstreams := must.Get(s.shared.Build(settings, must.Get(settings.ReadSecrets())))
		s.shared.Activate(upstreams)
		s.server.Switch(New(s.shared).Compile(&settings.Listeners[0], upstreams))
		t.Cleanup(synctest.Wait)
		test(s)
	})
}

func (s *stage) dial(_ context.Context, _, address string) (net.Conn, error) {
	near, far := net.Pipe()
	context.AfterFunc(s.t.Context(), func() { far.Close() })
	if method := netip.MustParseAddrPort(address).Addr().As4()[3]; method != frozen {
		go serve(far, method)
	}
	return newPipeEnd(near, netip.Addr{}), nil
}

func serve(conn net.Conn, method byte) {
	reader := rpcwire.NewReader(conn, rpcwire.MaxPayload)
	var answer []byte
	for {
		request, err := reader.Header()
		if err != nil || reader.Skip() != nil {
			return
		}
		size := request.Length * mib
		time.Sleep(time.Microsecond) // so that all of a burst is taken before any answer waits
		if method == slow {
			size = 0
			time.Sleep(100 * time.Millisecond)
		}
		if request.Type == rpcwire.Request {
			answer = rpcwire.Frame{ID: request.ID, Type: rpcwire.Response, Body: zeros[:size]}.Append(answer[:0])
			_, _ = conn.Write(answer)
		}
	}
}

type client struct {
	net.Conn
	reader *rpcwire.Reader
	lastID uint32
}

// A pipeEnd has an address, and can wait for input without then yielding a byte at a time.
type pipeEnd struct {
	stream.Conn
	input *bufio.Reader
	from  netip.Addr
}

func newPipeEnd(pipe net.Conn, from netip.Addr) pipeEnd {
	return pipeEnd{stream.From(pipe), bufio.NewReader(pipe), from}
}

func (e pipeEnd) Read(p []byte) (int, error) { return e.input.Read(p) }

func (e pipeEnd) WaitReadable() error {
	_, err := e.input.Peek(1)
	return err
}

func (e pipeEnd) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(e.from, 1))
}

func (s *stage) connect(from netip.Addr) *client {
	near, far := net.Pipe()
	s.t.Cleanup(func() { far.Close() })
	go s.server.ServeConn(newPipeEnd(near, from))
	return &client{Conn: far, reader: rpcwire.NewReader(far, rpcwire.MaxPayload)}
}

// call returns once the proxy has the calls, and any answers of the generous server.
func (c *client) call(count int, method uint32, flags rpcwire.Flags, size int) {
	var wire []byte
	for i := range count {
		c.lastID++
		wire = rpcwire.Frame{ID: c.lastID, Method: method, Flags: flags, Body: zeros[:size]}.Append(wire)
		if size > 100 || i == count-1 {
			must.Get(c.Write(wire))
			wire = wire[:0]
		}
	}
	if method == generous {
		time.Sleep(time.Millisecond)
	}
	synctest.Wait()
}

// answers returns how many of the next outcomes are not errors.
func (c *client) answers(outcomes int) (count int) {
	for outcomes > 0 {
		header := must.Get(c.reader.Header())
		if c.reader.Skip() == nil && header.Type == rpcwire.Response {
			count++
		}
		if header.Type != rpcwire.Ping {
			outcomes--
		}
	}
	return count
}

// wantHeld checks the heap's growth, and that the only session owns up to it.
func (s *stage) wantHeld(before, most int) budget.Entry {
	s.t.Helper()
	synctest.Wait()
	grown, entry := testhost.HeapInUse()-before, s.shared.Budget.AppendHolders(nil)[0]
	if grown > most || max(grown-entry.Memory, entry.Memory-grown) > 2*mib {
		s.t.Errorf("the heap grew by %d KiB, of %d at most, and the session holds %d", grown>>10, most>>10, entry.Memory>>10)
	}
	return entry
}

func (s *stage) wantShed(entry budget.Entry, c *client, before, left int) {
	s.t.Helper()
	entry.Shed()
	synctest.Wait()
	if grown := testhost.HeapInUse() - before; grown > left || len(s.shared.Budget.AppendHolders(nil)) > 0 {
		s.t.Errorf("the session is still listed, or %d KiB is too much to leave behind", grown>>10)
	}
	if _, err := c.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		s.t.Errorf("the client's read gave %v", err)
	}
}

func TestUnreadAnswersAreBoundedAndCanBeShed(t *testing.T) {
	onStage(t, func(s *stage) {
		c, before := s.connect(someone), testhost.HeapInUse()
		c.call(80, generous, 0, 1)
		s.wantShed(s.wantHeld(before, 26*mib), c, before, 2*mib)
	})
}

func TestAClientThatReadsGetsLargeAnswers(t *testing.T) {
	onStage(t, func(s *stage) {
		for _, burst := range []struct{ count, mibs int }{{24, 1}, {2, 16}} {
			c := s.connect(someone)
			if c.call(burst.count, generous, 0, burst.mibs); c.answers(burst.count) != burst.count {
				s.t.Errorf("some of %+v were lost", burst)
			}
		}
	})
}

func TestAClientThatIsReadingMayBeFurtherBehind(t *testing.T) {
	onStage(t, func(s *stage) {
		c := s.connect(someone)
		c.call(1, generous, 0, 16)
		c.call(50, generous, 0, 1)
		if got := c.answers(51); got != 9 {
			s.t.Errorf("a client that read nothing got %d answers", got)
		}
		c.call(1, generous, 0, 16)
		must.Get(io.CopyN(io.Discard, c, 8*mib))
		c.call(50, generous, 0, 1)
		must.Get(io.CopyN(io.Discard, c, 8*mib+rpcwire.HeaderSize))
		if got := c.answers(50); got != 50 {
			s.t.Errorf("a client that was reading got %d answers", got)
		}
	})
}

func TestRequestsForAFrozenServerAreBoundedAndFailNoOthers(t *testing.T) {
	for name, flood := range map[string]struct {
		flags       rpcwire.Flags
		count, size int
	}{"large": {0, 40, mib}, "many": {0, 600, 60 << 10}, "one-way": {rpcwire.OneWay, 40, mib}, "small one-way": {rpcwire.OneWay, 32_000, 1000}} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(s *stage) {
				c, before, start := s.connect(someone), testhost.HeapInUse(), time.Now()
				c.call(flood.count, frozen, flood.flags, flood.size)
				entry := s.wantHeld(before, 29*mib)
				if waited := time.Since(start); waited != serverPatience || entry.Awaits != "cold" {
					s.t.Errorf("the client waited for %v, and the session waits for %q", waited, entry.Awaits)
				}
				if flood.flags == 0 {
					s.wantShed(entry, c, before, 18*mib) // each link has begun on one request
				} else if c.call(1, slow, 0, mib); c.answers(1) != 1 {
					s.t.Error("a call to another upstream failed")
				}
			})
		})
	}
}

func TestAClientThatOutrunsAServerIsSlowedAndLosesNothing(t *testing.T) {
	onStage(t, func(s *stage) {
		c := s.connect(someone)
		if c.call(60, slow, 0, mib); c.answers(60) != 60 {
			s.t.Error("calls failed")
		}
	})
}

func TestAnAnnouncedPayloadHoldsOnlyWhatHasCome(t *testing.T) {
	wire := rpcwire.Frame{Method: generous, Body: zeros}.Append(nil)
	onStage(t, func(s *stage) {
		c, before := s.connect(someone), testhost.HeapInUse()
		must.Get(c.Write(wire[:100]))
		s.wantHeld(before, mib)
		must.Get(c.Write(wire[100 : 3*mib]))
		s.wantShed(s.wantHeld(before, 5*mib), c, before, mib)
	})
	runtime.KeepAlive(wire) // or its end would hide the growth
}

func TestLessIsHeldWhileMemoryIsScarce(t *testing.T) {
	buffer.SetScarce(true)
	defer buffer.SetScarce(false)
	onStage(t, func(s *stage) {
		before := testhost.HeapInUse()
		s.connect(someone).call(80, generous, 0, 1)
		s.wantHeld(before, 10*mib)
		for range 4 { // what these leave on the links outlives them
			c := s.connect(someone)
			c.call(10, frozen, rpcwire.OneWay, mib)
			c.Close()
		}
		if grown := testhost.HeapInUse() - before; grown > 20*mib {
			s.t.Errorf("the heap grew by %d KiB", grown>>10)
		}
	})
}

func TestATrustedProxyIsNobodysSession(t *testing.T) {
	for from, want := range map[netip.Addr]netip.Addr{someone: someone, trustedProxy: {}} {
		onStage(t, func(s *stage) {
			s.connect(from)
			synctest.Wait()
			if got := s.shared.Budget.AppendHolders(nil)[0].Client; got != want {
				s.t.Errorf("a session from %v is charged to %v", from, got)
			}
		})
	}
}

func TestAClientThatGaveWayHasOneCallAtATime(t *testing.T) {
	onStage(t, func(s *stage) {
		s.connect(someone)
		synctest.Wait()
		census := s.shared.Budget.AppendHolders(nil)
		census[0].Leaving = true
		s.shared.Budget.GiveWay(census, []*budget.Entry{&census[0]})

		for from, want := range map[netip.Addr]int{someone: 1, someone.Next(): 3, trustedProxy: 3} {
			c := s.connect(from)
			for range 2 {
				if c.call(3, slow, 0, 1); c.answers(3) != want {
					s.t.Errorf("%v did not get %d answers to 3 calls at once", from, want)
				}
				synctest.Wait()
			}
		}
	})
}
