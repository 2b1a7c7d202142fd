package stream

import (
	"context"
	"io"
	"time"
)

// A File is an open regular file.
type File interface {
	io.ReaderAt
	// Control runs f, which may wait for the disk, with the file's descriptor.
	Control(f func(descriptor int)) error
}

// A FileSpan offers part of a file to a ReadFrom that can send it from the page cache. Any other ReadFrom
// finds it empty.
//
// That ReadFrom takes as much as it likes, but never the last byte, and returns once the peer has all that
// a truncation could still turn into zeros. So if the caller can then read the rest, nothing was lost.
type FileSpan struct {
	File           File
	Offset, Length int64
	Pace           Pace
}

func (*FileSpan) Read([]byte) (int, error) { return 0, io.EOF }

// A FileWriter is the writer of a body that may go from a file to a socket.
type FileWriter interface {
	// WriteFile is Write for as many of these bytes as a FileSpan moves, which may be none.
	WriteFile(file File, offset, length int64) (int64, error)
}

// ArrivedBy returns a time by which all that a connection has read so far had arrived, given its context.
// Connections whose input came in one batch get the same time, and so can share what was learnt after it.
func ArrivedBy(ctx context.Context) time.Time {
	if batched, ok := ctx.(interface{ ArrivedBy() time.Time }); ok {
		return batched.ArrivedBy()
	}
	return time.Now()
}
