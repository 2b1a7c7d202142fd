//go:build vm

package verbs

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os/exec"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

// In each round rping's client advertises a source, which the server reads, and then a sink,
// which the server writes the same bytes to. The server answers each advertisement with a send.
const (
	rounds        = 3
	advertisement = 16 // address, key and length, big-endian
	pingSize      = 64

	inbox, source, sink = 0, 1024, 2048 // offsets in our region
)

// rping starts rdma-core's program. The result waits for it to succeed, and returns its output.
func rping(t *testing.T, role string, port uint16, flags ...string) func() string {
	var output bytes.Buffer
	command := exec.CommandContext(patient(t), testhost.RequireProgram(t, "rping"), append(flags,
		role, "-v", "-a", guest.String(), "-p", fmt.Sprint(port), "-S", fmt.Sprint(pingSize))...)
	command.Stdout, command.Stderr = &output, &output
	must.Succeed(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the context has ended it, if the test failed
	return func() string {
		if err := command.Wait(); err != nil {
			t.Fatalf("rping: %v\n%s", err, &output)
		}
		return output.String()
	}
}

// await waits for count successful completions, in whatever order.
func (s *side) await(count int) {
	for range count {
		must.Succeed(s.t, s.next().Err())
	}
}

func (s *side) listenForMessage() {
	must.Succeed(s.t, s.PostReceive(Receive{Segments: s.part(inbox, advertisement)}))
}

func TestServesRping(t *testing.T) {
	listener := listen(t)
	finish := rping(t, "-c", listener.Addr().Port(), "-V", "-C", fmt.Sprint(rounds))
	s := newSide(t, closing(listener.Next(patient(t)))(t))
	s.listenForMessage()
	must.Succeed(t, s.endpoint.Accept(s.ctx, nil))
	for round := range rounds {
		for _, op := range []Op{OpRead, OpWrite} {
			s.await(1)
			message := s.memory[inbox:]
			remote := Remote{binary.BigEndian.Uint64(message), binary.BigEndian.Uint32(message[8:]), int(binary.BigEndian.Uint32(message[12:]))}
			s.listenForMessage()
			s.do(Send{Op: op, Segments: s.part(source, pingSize), Remote: remote}, pingSize)
			s.holds(source, fmt.Sprintf("rdma-ping-%d: ", round))
			// The next request's completion covers this one.
			must.Succeed(t, s.PostSend(Send{Inline: make([]byte, advertisement), Unsignaled: true}))
		}
	}
	wantError(t, s.endpoint.Wait(s.ctx), ErrDisconnected)
	if output := finish(); strings.Count(output, "ping data: rdma-ping-") != rounds {
		t.Errorf("rping printed:\n%s", output)
	}
}

func TestPingsRping(t *testing.T) {
	const port = 7174
	finish := rping(t, "-s", port)
	must.Eventually(t, "rping to listen", func() bool {
		output, err := exec.CommandContext(t.Context(), "rdma", "res", "show", "cm_id").Output()
		must.Succeed(t, err)
		return bytes.Contains(output, []byte("LISTEN"))
	})
	s := newSide(t, closing(Resolve(patient(t), netip.AddrPortFrom(guest, port)))(t))
	must.Succeed(t, s.endpoint.Connect(s.ctx, nil))
	for round := range rounds {
		text := fmt.Sprintf("round %d from Go\x00", round)
		copy(s.memory[source:], text)
		for _, offset := range []int{source, sink} {
			remote := s.region.Remote().Slice(offset, pingSize)
			message := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, remote.Address), remote.Key)
			s.listenForMessage()
			must.Succeed(t, s.PostSend(Send{Inline: binary.BigEndian.AppendUint32(message, pingSize)}))
			s.await(2)
		}
		s.holds(sink, text)
	}
	must.Succeed(t, s.endpoint.Disconnect())
	if output := finish(); strings.Count(output, " from Go") != rounds {
		t.Errorf("rping printed:\n%s", output)
	}
}
