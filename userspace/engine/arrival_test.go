package engine

import (
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/stream"
)

func TestArrivedByIsSharedUntilMoreArrives(t *testing.T) {
	e := start(t, Options{Workers: 1})
	c, peer := connect(t, e)
	other, _ := connect(t, e)
	for range 3 {
		sent := time.Now()
		must.Get(peer.Write([]byte("a")))
		must.Get(c.Read(make([]byte, 1)))
		arrived := stream.ArrivedBy(c.Context())
		if arrived.Before(sent) {
			t.Errorf("input arrived %v before it was sent", sent.Sub(arrived))
		}
		if shared := stream.ArrivedBy(other.Context()); !shared.Equal(arrived) {
			t.Errorf("the time moved by %v without input", shared.Sub(arrived))
		}
	}
}
