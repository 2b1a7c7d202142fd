package engine

import (
	"io"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
)

func TestALentBufferIsHeldUntilItsReaderIdles(t *testing.T) {
	eachEngine(t, func(t *testing.T, e *Engine) {
		c, peer := connect(t, e)
		inEngine := func() (bytes int) {
			for reading := range e.Survey() {
				if reading.Conn == c {
					bytes = c.Held() - reading.SocketMemory
				}
			}
			return bytes
		}
		c.lock()
		c.receiveSize = maxReceive // as after an upload
		c.unlock()
		must.Get(io.WriteString(peer, "a"))
		lent, _, err := c.ReadBuffer()
		check(err)
		must.Get(io.WriteString(c, "an answer"))
		check(c.Flush())
		if held := inEngine(); held != cap(lent.B) {
			t.Errorf("%d bytes are held while %d are lent", held, cap(lent.B))
		}
		lent.Release()
		c.Park(func() {})
		if held := inEngine(); held != 0 {
			t.Errorf("%d bytes are held while the reader idles", held)
		}
	})
}
