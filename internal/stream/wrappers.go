package stream

import "io"

// A Wrapper yields the input of another connection unchanged, perhaps after some bytes of its own.
// ReadFrom looks through it for a socket to splice from.
type Wrapper interface {
	// Unwrap returns the connection beneath, or nil until the wrapper's own bytes have been read.
	// Only the reader may call it.
	Unwrap() Conn
}

// Bare returns the innermost reader that yields just what r would.
func Bare(r io.Reader) io.Reader {
	if wrapper, ok := r.(Wrapper); ok {
		if inner := wrapper.Unwrap(); inner != nil {
			return Bare(inner)
		}
	}
	return r
}

// Prepend returns a connection whose input starts with early, which it keeps until that is read.
func Prepend(conn Conn, early []byte) Conn {
	if len(early) == 0 {
		return conn
	}
	return &prepended{Conn: conn, early: early}
}

type prepended struct {
	Conn
	early []byte
}

func (c *prepended) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	if c.early = c.early[n:]; len(c.early) == 0 {
		c.early = nil
	}
	return n, nil
}

func (c *prepended) WaitReadable() error {
	if len(c.early) > 0 {
		return nil
	}
	return c.Conn.WaitReadable()
}

func (c *prepended) Readable() bool { return len(c.early) > 0 || c.Conn.Readable() }

func (c *prepended) Unwrap() Conn {
	if len(c.early) > 0 {
		return nil
	}
	return c.Conn
}

// Watched is a source for ReadFrom that tells when its bytes move, even if they are spliced.
type Watched struct {
	Conn
	// Progress runs on any goroutine. It must neither block nor use a connection.
	Progress func()
}

func (w *Watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.Progress()
	}
	return n, err
}
