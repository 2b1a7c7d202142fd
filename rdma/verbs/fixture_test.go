//go:build vm

package verbs

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cutwater/cutwater/internal/must"
)

// guest is the address of the test machine's own Soft-RoCE device.
var guest = netip.MustParseAddr("192.0.2.1")

const (
	regionSize = 1 << 16
	depth      = 8
	anyAccess  = RemoteWrite | RemoteRead | RemoteAtomic
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/cutwater/cutwater/rdma/verbs.listingThread"))
}

// patient bounds a wait for something that should happen.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

// side is one end of a connection.
type side struct {
	*QueuePair
	t           *testing.T
	ctx         context.Context
	completions *CompletionQueue
	region      *Region
	memory      []byte
}

// closing checks an error, and closes the value when the test ends.
func closing[C interface{ Close() error }](value C, err error) func(*testing.T) C {
	return func(t *testing.T) C {
		t.Helper()
		must.Succeed(t, err)
		t.Cleanup(func() { must.Succeed(t, value.Close()) })
		return value
	}
}

func listen(t *testing.T) *Listener { return closing(Listen(netip.AddrPortFrom(guest, 0), 8))(t) }

func newSide(t *testing.T, endpoint *Endpoint) *side {
	return newSideIn(t, closing(endpoint.NewDomain())(t), endpoint, QueuePairConfig{ReceiveDepth: depth})
}

func newSideIn(t *testing.T, domain *Domain, endpoint *Endpoint, config QueuePairConfig) *side {
	t.Helper()
	s := &side{t: t, ctx: patient(t), completions: config.SendCompletions}
	var err error
	if s.completions == nil {
		s.completions, err = domain.NewCompletionQueue(4 * depth)
		must.Succeed(t, err)
	}
	s.region, err = domain.Allocate(regionSize, anyAccess)
	must.Succeed(t, err)
	s.memory = s.region.Bytes()
	config.SendCompletions, config.SendDepth, config.MaxSegments, config.MaxInline = s.completions, depth, 3, 32
	s.QueuePair, err = domain.NewQueuePair(endpoint, config)
	must.Succeed(t, err)
	return s
}

// dial starts to connect, and returns the listener's end of the request and Connect's result.
func dial(t *testing.T, listener *Listener, data string) (*side, *Endpoint, <-chan error) {
	t.Helper()
	client := newSide(t, closing(Resolve(patient(t), listener.Addr()))(t))
	result := make(chan error, 1)
	go func() { result <- client.endpoint.Connect(client.ctx, []byte(data)) }()
	return client, closing(listener.Next(client.ctx))(t), result
}

func connect(t *testing.T) (client, server *side) {
	t.Helper()
	return connectTo(t, listen(t))
}

func connectTo(t *testing.T, listener *Listener) (client, server *side) {
	t.Helper()
	client, request, result := dial(t, listener, "")
	server = newSide(t, request)
	must.Succeed(t, request.Accept(server.ctx, nil))
	must.Succeed(t, <-result)
	return client, server
}

func (s *side) part(offset, length int) []Segment { return []Segment{s.region.Segment(offset, length)} }

func (s *side) next() Completion {
	s.t.Helper()
	var completions [1]Completion
	_, err := s.completions.Wait(s.ctx, completions[:])
	must.Succeed(s.t, err)
	return completions[0]
}

func (s *side) expect(want Completion) {
	s.t.Helper()
	want.QueuePair = s.Number()
	if got := s.next(); got != want {
		s.t.Fatalf("got %+v, want %+v", got, want)
	}
}

// do posts a request and waits for it to move length bytes.
func (s *side) do(request Send, length int) {
	s.t.Helper()
	must.Succeed(s.t, s.PostSend(request))
	s.expect(Completion{ID: request.ID, Op: request.Op, Length: length})
}

func (s *side) holds(offset int, want string) {
	s.t.Helper()
	if got := string(s.memory[offset:][:len(want)]); got != want {
		s.t.Fatalf("offset %d holds %.80q, want %.80q", offset, got, want)
	}
}
