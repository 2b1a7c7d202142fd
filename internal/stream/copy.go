package stream

import (
	"io"

	"github.com/cutwater/cutwater/internal/buffer"
)

const copySize = 64 << 10

// Copy is a ReadFrom for writers that have nothing better than Write. It holds no buffer while a
// source that has WaitReadable idles.
func Copy(w io.Writer, r io.Reader) (int64, error) {
	return Repeat(r, func() (int64, error) { return CopyOnce(w, r) })
}

// Repeat calls move whenever r may have input, until it fails or returns io.EOF, and adds up its counts.
func Repeat(r io.Reader, move func() (int64, error)) (total int64, err error) {
	waiter, _ := r.(interface{ WaitReadable() error })
	for err == nil {
		if waiter != nil {
			if err = waiter.WaitReadable(); err != nil {
				break
			}
		}
		var n int64
		n, err = move()
		total += n
	}
	if err == io.EOF { //nolint:errorlint // As in io.Copy, a wrapped EOF is a failure.
		return total, nil
	}
	return total, err
}

// CopyOnce writes what one Read yields, through a borrowed buffer.
func CopyOnce(w io.Writer, r io.Reader) (int64, error) {
	space := buffer.Get(copySize)
	defer space.Release()
	n, readErr := r.Read(space.B[:copySize])
	if n > 0 {
		if written, err := w.Write(space.B[:n]); err != nil {
			return int64(written), err
		}
	}
	return int64(n), readErr
}
