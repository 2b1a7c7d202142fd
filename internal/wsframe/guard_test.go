package wsframe

import (
	"bytes"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/internal/stream"
)

// A peer keeps what it is sent.
type peer struct {
	stream.Conn
	got     bytes.Buffer
	ended   bool
	aborted atomic.Bool
}

func (p *peer) Write(b []byte) (int, error) { return p.got.Write(b) }
func (p *peer) CloseWrite() error           { p.ended = true; return nil }
func (p *peer) Abort() error                { p.aborted.Store(true); return nil }

// farewell returns the code of the close frame that is all that follows want, or 0.
func (p *peer) farewell(want []byte, masked bool) ws.StatusCode {
	rest, ok := bytes.CutPrefix(p.got.Bytes(), want)
	reader := bytes.NewReader(rest)
	f, err := readFrame(reader)
	if !ok || err != nil || reader.Len() > 0 || f.Header.OpCode != ws.OpClose || f.Header.Masked != masked || !p.ended {
		return 0
	}
	ws.Cipher(f.Payload, f.Header.Mask, 0)
	code, _ := ws.ParseCloseFrameData(f.Payload)
	return code
}

type guarded struct {
	*Guard
	client, server     peer
	toClient, toServer stream.Conn
	breaches           int
}

func guard() *guarded {
	g := new(guarded)
	g.Guard = NewGuard(&g.client, &g.server, Rules{MaxMessage: 1000}, func(*Breach) { g.breaches++ })
	g.toClient, g.toServer = g.Conns()
	return g
}

// pour writes in pieces of that size, through one buffer as a relay does.
func pour(to io.Writer, wire []byte, size int) {
	var buffer []byte
	for piece := range slices.Chunk(wire, size) {
		buffer = append(buffer[:0], piece...)
		_, _ = to.Write(buffer)
	}
}

func TestGoodFramesPassAndABadOneReachesNobodyHoweverTheyAreCut(t *testing.T) {
	messages := rapid.SampledFrom([][]byte{
		sent(fin|text, ""), sent(fin|data, filler(126)), sent(fin|ping, filler(125)),
		slices.Concat(sent(text, "a"), sent(fin|pong, "b"), sent(fin|more, filler(999))),
	})
	rapid.Check(t, func(t *rapid.T) {
		good := slices.Concat(rapid.SliceOfN(messages, 0, 8).Draw(t, "messages")...)
		g := guard()
		defer g.Stop()
		pour(g.toServer, slices.Concat(good, sent(fin|closing, "\x03\xe8\xff"), good), rapid.IntRange(1, 4000).Draw(t, "piece"))
		if g.server.farewell(good, true) != 1007 || g.client.farewell(nil, false) != 1007 || g.breaches != 1 {
			t.Fatalf("after %d breaches the server has %x and the client %x", g.breaches, &g.server.got, &g.client.got)
		}
	})
}

func TestACloseFrameWaitsForTheFrameInFlight(t *testing.T) {
	g, reply := guard(), frame(fin|data, filler(2000), false)
	defer g.Stop()
	pour(g.toClient, reply[:10], 10)
	pour(g.toServer, sent(fin|data, filler(1001)), 10)
	if !bytes.Equal(g.client.got.Bytes(), reply[:10]) || g.server.farewell(nil, true) != 1009 {
		t.Fatalf("the client has %x and the server %x", &g.client.got, &g.server.got)
	}
	pour(g.toClient, slices.Concat(reply[10:], reply), 1500)
	if g.client.farewell(reply, false) != 1009 {
		t.Errorf("the client has %x", &g.client.got)
	}
}

func TestAServersBreachIsNotTheClientsAbuse(t *testing.T) {
	g := guard()
	defer g.Stop()
	_, _ = g.toClient.ReadFrom(bytes.NewReader(sent(fin|text, "masked")))
	if g.client.farewell(nil, false) != 1002 || g.server.farewell(nil, true) != 1002 || g.breaches != 0 {
		t.Errorf("after %d breaches the client has %x and the server %x", g.breaches, &g.client.got, &g.server.got)
	}
}

func TestNobodyGetsTwoCloseFrames(t *testing.T) {
	g := guard()
	defer g.Stop()
	pour(g.toServer, slices.Concat(sent(fin|closing, "\x03\xe8"), sent(fin|3, "")), 100)
	if g.server.farewell(nil, true) != 1000 {
		t.Errorf("the server has %x", &g.server.got)
	}
}

func TestPeersThatStayAfterABreachAreReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stays, leaves := guard(), guard()
		pour(stays.toServer, sent(fin|3, ""), 100)
		pour(leaves.toServer, sent(fin|3, ""), 100)
		leaves.Stop()
		time.Sleep(CloseTimeout + 1)
		if !stays.client.aborted.Load() || !stays.server.aborted.Load() || leaves.client.aborted.Load() {
			t.Error("the wrong peers were reset")
		}
	})
}

func TestAMessagePassesWithoutAllocating(t *testing.T) {
	g, wire := guard(), sent(fin|text, filler(128))
	allocations := testing.AllocsPerRun(1000, func() {
		g.server.got.Reset()
		_, _ = g.toServer.Write(wire)
	})
	if allocations > 0 || !bytes.Equal(g.server.got.Bytes(), wire) {
		t.Errorf("%v allocations passed %x", allocations, &g.server.got)
	}
}

// FuzzGuard holds that cutting changes nothing, and that what passes is a start of the input.
func FuzzGuard(f *testing.F) {
	f.Add(slices.Concat(frame(text, "a", false), frame(fin|ping, "b", false), frame(fin|more, filler(200), false)), uint8(1))
	f.Add(frame(fin|closing, "\x03\xe8bye", false), uint8(3))
	f.Fuzz(func(t *testing.T, wire []byte, piece uint8) {
		whole, cut := guard(), guard()
		defer whole.Stop()
		defer cut.Stop()
		pour(whole.toClient, wire, len(wire)+1)
		pour(cut.toClient, wire, int(piece)+1)
		got := whole.client.got.Bytes()
		if !bytes.Equal(got, cut.client.got.Bytes()) || whole.client.ended != cut.client.ended {
			t.Fatalf("whole gives %x, and cut %x", got, &cut.client.got)
		}
		if !whole.client.ended && (!bytes.HasPrefix(wire, got) || len(wire)-len(got) > ws.MaxHeaderSize+ws.MaxControlFramePayloadSize) {
			t.Fatalf("%x passed", got)
		}
	})
}

func readFrame(r io.Reader) (ws.Frame, error) {
	return ws.ReadFrame(r) //nolint:staticcheck // It has no size limit, and these frames are our own.
}
