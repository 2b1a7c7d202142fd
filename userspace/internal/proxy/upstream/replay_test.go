package upstream

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/cutwater/cutwater/protocols/message"
)

// A trickle gives its pieces as they are sent, each in the memory of the one before.
type trickle struct {
	body
	pieces      chan string
	lent        []byte
	waiting     chan struct{} // has a value once a reader has had to wait
	interrupted chan struct{}
	interrupt   sync.Once
}

func newTrickle(pieces ...string) *trickle {
	b := &trickle{pieces: make(chan string, len(pieces)+1), waiting: make(chan struct{}, 1), interrupted: make(chan struct{})}
	for _, piece := range pieces {
		b.pieces <- piece
	}
	return b
}

func (b *trickle) Next() ([]byte, error) {
	clear(b.lent)
	if !b.Ready() && len(b.waiting) == 0 {
		b.waiting <- struct{}{}
	}
	select {
	case piece, more := <-b.pieces:
		if b.lent = append(b.lent[:0], piece...); !more {
			return nil, io.EOF
		}
		return b.lent, nil
	case <-b.interrupted:
		return nil, errors.New("interrupted")
	}
}

func (b *trickle) Ready() bool { return len(b.pieces) > 0 }
func (b *trickle) Interrupt()  { b.interrupt.Do(func() { close(b.interrupted) }) }

func postOf(pieces ...string) *message.Request {
	r, source := post("/"), newTrickle(pieces...)
	close(source.pieces)
	r.Length, r.Body = message.UnknownLength, source
	return r
}

func (f *farm) answer(r *message.Request) string {
	f.Helper()
	reply, err := f.group.RoundTrip(r, Call{})
	if err != nil {
		f.Fatal(err)
	}
	return f.finish(reply)
}

func echo(w http.ResponseWriter, r *http.Request) {
	received, _ := io.ReadAll(r.Body)
	_, _ = w.Write(received)
}

func TestABodyThatWasTurnedAwayIsSentAgainWhole(t *testing.T) {
	_, next := serve(t, echo)
	for _, how := range []rebuff{refuse, goAway} {
		for _, times := range []int64{maxSends - 1, maxSends} {
			r := postOf("one ", "two ", "three")
			source := r.Body
			if got := newFarm(t, of(serveRebuffs(t, times, how), next)).answer(r); got != "one two three" || r.Body != source {
				t.Errorf("after %d rebuffs the server got %q, and the request has a %T", times, got, r.Body)
			}
		}
	}
}

func TestABodyThatMayHaveBeenActedOnIsNotSentAgain(t *testing.T) {
	r := postOf("one")
	r.Method = http.MethodPut
	_ = newFarm(t, of(serveRebuffs(t, 1, breakOff), naming(t, "next", 1))).fail(r)
}

func TestAnInterruptedWaitForTheClientLosesNothing(t *testing.T) {
	source := newTrickle("one ")
	r := &message.Request{Body: source}
	addReplay(r)
	defer dropReplay(r)
	var interrupter sync.WaitGroup
	interrupter.Go(func() {
		<-source.waiting
		r.Body.Interrupt()
	})
	if _, err := io.ReadAll(r.Body); err == nil {
		t.Fatal("an interrupted body ended cleanly")
	}
	interrupter.Wait()
	if !rewindReplay(r) {
		t.Fatal("the body cannot start again")
	}
	source.pieces <- "two"
	close(source.pieces)
	if got, err := io.ReadAll(r.Body); string(got) != "one two" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestClosingAReplyEndsTheWaitForItsRequestsBody(t *testing.T) {
	r, source := post("/"), newTrickle()
	r.Length, r.Body = message.UnknownLength, source
	reply, err := newFarm(t, of(serveH2C(t, 10, nil))).group.RoundTrip(r, Call{})
	if err != nil {
		t.Fatal(err)
	}
	<-source.waiting
	reply.Close()
	<-source.interrupted
}

func TestAReplayGivesTheWholeBodyOrRefusesToRewind(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var pieces []string
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, maxKept), 0, 6).Draw(t, "sizes") {
			pieces = append(pieces, strings.Repeat(string(rune('a'+i)), size))
		}
		whole, r := []byte(strings.Join(pieces, "")), postOf(pieces...)
		addReplay(r)
		defer dropReplay(r)
		for _, limit := range append(rapid.SliceOfN(rapid.IntRange(0, 2*maxKept), 0, 3).Draw(t, "limits"), len(whole)+1) {
			got, err := io.ReadAll(io.LimitReader(r.Body, int64(limit)))
			if err != nil || !bytes.Equal(got, whole[:min(limit, len(whole))]) {
				t.Fatalf("got %d wrong bytes, %v", len(got), err)
			}
			if kept := r.Body.(*replay).copied(); len(kept) > maxKept {
				t.Fatalf("%d bytes are kept", len(kept))
			}
			if !rewindReplay(r) {
				if len(got) <= maxKept {
					t.Fatalf("no rewind after %d bytes", len(got))
				}
				return
			}
		}
	})
}

func TestARequestWithoutAHostNamesTheServerThatGetsIt(t *testing.T) {
	gone, first := serve(t, echo)
	_, second := serve(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) })
	gone.Close()
	if got := newFarm(t, of(first, second)).ask(1); got != second.Address.Address {
		t.Errorf("%s was asked for %s", second.Address.Address, got)
	}
}

func TestTheReplaysOfAConnectionShareASum(t *testing.T) {
	peer, piece := new(message.Peer), strings.Repeat("a", maxKept/4)
	read := func(pieces ...string) *message.Request {
		r := postOf(pieces...)
		r.Peer = peer
		addReplay(r)
		t.Cleanup(func() { dropReplay(r) })
		if body, err := io.ReadAll(r.Body); string(body) != strings.Join(pieces, "") || err != nil {
			t.Fatalf("got %d bytes and %v", len(body), err)
		}
		return r
	}
	var kept []*message.Request
	for range 100 {
		if r := read(piece, piece, piece); rewindReplay(r) {
			kept = append(kept, r)
		}
	}
	if len(kept) == 0 || len(kept)*3*len(piece) > message.Copies.Sum() {
		t.Fatalf("%d bodies are kept", len(kept))
	}
	if !rewindReplay(read("a small", "one")) {
		t.Error("a small body was not kept")
	}
	for _, r := range kept {
		before, _ := r.Held()
		dropReplay(r)
		if after, _ := r.Held(); before < 3*len(piece) || after != 0 {
			t.Errorf("a request held %d, and %d afterwards", before, after)
		}
	}
	if !kept[0].Borrow(message.Copies, message.Copies.Sum()) {
		t.Error("the loans were not repaid")
	}
}
