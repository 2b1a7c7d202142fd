package files

import (
	"io"

	"github.com/cutwater/cutwater/internal/stream"
)

// A section is a body that is one stretch of an open file.
type section struct {
	file        *File
	offset, end int64
	offered     bool
}

// asSection recognises the reader that http.ServeContent makes for a whole file or a single range.
func (f *File) asSection(body io.Reader) io.Reader {
	limited, ok := body.(*io.LimitedReader)
	if !ok || f.file == nil {
		return body
	}
	whole, ok := limited.R.(*io.SectionReader)
	if !ok {
		return body
	}
	offset, _ := whole.Seek(0, io.SeekCurrent) // it cannot fail
	return &section{file: f, offset: offset, end: offset + limited.N}
}

func (s *section) Read(p []byte) (int, error) {
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.end-s.offset)], s.offset)
	if s.offset += int64(n); err == nil && s.offset == s.end {
		err = io.EOF
	}
	return n, err
}

// ReadSpan implements stream.SpanReader. What the writer leaves once, it would leave again.
func (s *section) ReadSpan(w stream.SpanWriter) error {
	to, able := w.(stream.FileWriter)
	if !able || s.offered {
		return nil
	}
	s.offered = true
	n, err := to.WriteFile(s.file, s.offset, s.end-s.offset)
	s.offset += n
	return err
}

// Control implements stream.File for a file that is open.
func (f *File) Control(use func(descriptor int)) error {
	if err := f.disk.enter(f.reader); err != nil {
		return err
	}
	defer f.disk.leave()
	use(int(f.file.Fd()))
	return nil
}
