package engine

import (
	"context"
	"io"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestADispatchedConnectionOutlivesItsHandlerAndIsContained(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		l := listen(t, e, "tcp")
		var step func(*Conn)
		step = func(c *Conn) {
			c.AfterReadable(func() {
				word := make([]byte, 4)
				if _, err := io.ReadFull(c, word); err != nil {
					c.Close()
					return
				}
				if string(word) == "boom" {
					panic("on purpose")
				}
				must.Get(c.Write(word))
				step(c)
			})
		}
		go func() { _ = l.Dispatch(step) }()
		kept, doomed := dialPlain(t, l), dialPlain(t, l)
		wantEcho(t, kept)
		wantEcho(t, doomed)
		must.Get(io.WriteString(doomed, "boom"))
		if _, err := io.ReadAll(doomed); err == nil || e.Stats().Panics != 1 {
			t.Errorf("after a panic the client got %v, and the engine counts %d", err, e.Stats().Panics)
		}

		stopped := background(func() error { return e.Shutdown(context.Background()) })
		wantEcho(t, kept)
		select {
		case err := <-stopped:
			t.Fatalf("Shutdown did not wait for the open connection: %v", err)
		default:
		}
		check(kept.Close())
		check(receive(t, stopped))
	})
}
