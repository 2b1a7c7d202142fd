package buffering

import (
	"github.com/cutwater/cutwater/internal/buffer"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

const (
	// maxInMemory is the most that a spool holds before it takes a file.
	maxInMemory = 1 << 20
	// scarceInMemory takes its place while memory is scarce. Less is not worth a file.
	scarceInMemory = 16 << 10
	// chunkSize is the largest unit of memory, and what one read takes from a file.
	chunkSize = 64 << 10
	// frameSize is the piece in which HTTP/2 brings a body.
	frameSize = 16 << 10
)

// A spool is bytes that are written and then read, by one goroutine at a time. They lie in its file,
// then in its chunks, then in the piece that it has borrowed.
type spool struct {
	claim
	bulky    bool // it has a file, or is sure to need one: chunks only gather small writes
	file     *file
	chunks   []*buffer.Buffer
	borrowed []byte
	size     int64 // of all three
	filed    int64 // of the file

	offset    int64          // of the next byte to read
	nextChunk int            // the first that has not been in unread
	window    *buffer.Buffer // for reading the file
	unread    []byte
}

// write adds a copy of the piece. If it fails, the spool holds what it held before.
func (s *spool) write(piece []byte) error {
	most := maxInMemory
	// An upload does not wait for a descriptor only because memory is scarce.
	if buffer.Scarce() && (s.spare || s.file != nil || descriptors.Admit() == nil) {
		most = scarceInMemory
	}
	if !s.keep(piece, most) {
		// An upload that the disk cannot take is not refused only because memory is scarce.
		if err := s.spill(piece); err != nil && (s.spare || !s.keep(piece, maxInMemory)) {
			return err
		}
	}
	s.size += int64(len(piece))
	return nil
}

// borrow adds the last piece, which must stay valid until release.
func (s *spool) borrow(piece []byte) {
	s.borrowed = piece
	s.size += int64(len(piece))
}

// keep copies the piece to memory, if that is where it belongs and there is room.
func (s *spool) keep(piece []byte, most int) bool {
	kept := int(s.size-s.filed) + len(piece)
	if kept > most || s.bulky && (kept > chunkSize || len(piece) >= chunkSize/2) {
		return false
	}
	var tail *buffer.Buffer
	fits := 0
	if len(s.chunks) > 0 {
		tail = s.chunks[len(s.chunks)-1]
		fits = min(len(piece), cap(tail.B)-len(tail.B))
	}
	if rest := piece[fits:]; len(rest) > 0 {
		// Chunks grow with what has come, so a client cannot take memory that it has not filled.
		// Those of one connection's many bodies keep to a frame's size, and so reuse one another's memory.
		largest := int64(chunkSize)
		if s.connection != nil {
			largest = frameSize
		}
		chunk := buffer.Get(max(len(rest), int(min(s.size, largest))))
		if !s.takeMemory(int64(cap(chunk.B))) {
			chunk.Release()
			return false
		}
		chunk.B = append(chunk.B, rest...)
		s.chunks = append(s.chunks, chunk)
	}
	if fits > 0 {
		tail.B = append(tail.B, piece[:fits]...)
	}
	return true
}

// openFile counts the descriptor while it waits for one, so that the wait is laid to this client.
func (s *spool) openFile() (err error) {
	s.hold(0, 1)
	switch {
	case s.spare: // its reader would wait too
		err = descriptors.Admit()
	case descriptors.Tight(): // asking for the context allocates
		err = descriptors.Await(s.request.Context())
	}
	if err == nil {
		s.file, err = s.store.folder.create()
	}
	if err != nil {
		s.hold(0, -1)
	}
	return err
}

// spill moves the chunks and the piece to the file, in one call.
func (s *spool) spill(piece []byte) error {
	if s.file == nil {
		if err := s.openFile(); err != nil {
			return err
		}
	}
	end := s.size + int64(len(piece))
	if end > s.granted {
		if err := s.takeDisk(end, s.file.freeSpace()); err != nil {
			return err
		}
	}
	pieces := make([][]byte, 0, 4)
	for _, chunk := range s.chunks {
		pieces = append(pieces, chunk.B)
	}
	if err := s.file.writeAt(append(pieces, piece), s.filed, end-s.filed); err != nil {
		return err
	}
	s.dropChunks()
	s.filed, s.bulky = end, true
	return nil
}

// next returns up to limit bytes, which are valid until the next call. Only a drained spool returns none.
func (s *spool) next(limit int) ([]byte, error) {
	switch {
	case len(s.unread) > 0, s.drained():
	case s.offset < s.filed:
		if s.window == nil {
			s.window = buffer.Get(chunkSize)
			s.hold(chunkSize, 0)
		}
		room := s.window.B[:min(chunkSize, s.filed-s.offset)]
		if err := s.file.readAt(room, s.offset); err != nil {
			return nil, err
		}
		s.unread = room
	case s.nextChunk < len(s.chunks):
		s.unread = s.chunks[s.nextChunk].B
		s.nextChunk++
	default:
		s.unread = s.borrowed
	}
	n := min(limit, len(s.unread))
	piece := s.unread[:n:n]
	s.unread = s.unread[n:]
	s.offset += int64(n)
	return piece, nil
}

func (s *spool) drained() bool { return s.offset == s.size }

func (s *spool) rewind() { s.offset, s.nextChunk, s.unread = 0, 0, nil }

func (s *spool) dropChunks() {
	for _, chunk := range s.chunks {
		chunk.Release()
	}
	clear(s.chunks)
	s.chunks = s.chunks[:0]
	s.returnMemory()
}

// release gives everything back, and leaves an empty spool for the same client.
func (s *spool) release() {
	s.dropChunks()
	if s.window != nil {
		s.window.Release()
		s.hold(-chunkSize, 0)
	}
	if s.file != nil {
		s.file.close()
		s.hold(0, -1)
		s.returnDisk()
	}
	*s = spool{claim: s.claim, chunks: s.chunks}
}
