package ipc

import (
	"bufio"
	"encoding/binary"
	"encoding/gob"
	"io"
	"slices"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A command is a gob stream cut into frames: a 32-bit length, then that many bytes. An empty frame ends
// it. A snapshot's routes follow it one by one, since gob holds several copies of a value that it sends
// or receives.

const frameSize = 64 << 10

// Send writes a command, then the descriptors that it refers to. They stay the caller's.
func (s *SupervisorEnd) Send(command Command) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if command.Snapshot != nil {
		s.expectReportsOn(command.Snapshot.Config)
	}
	frames := bufio.NewWriterSize(frameWriter{&s.link}, frameSize)
	err := encodeCommand(gob.NewEncoder(frames), command)
	if err == nil {
		err = frames.Flush()
	}
	if err == nil {
		_, err = frameWriter{&s.link}.Write(nil)
	}
	for _, descriptor := range command.descriptors() {
		if err == nil {
			err = s.writeFile(descriptor.file)
		}
	}
	if err != nil {
		s.Close() // nothing can follow half a command
	}
	return err
}

// Receive waits for the next command. The caller must close it.
func (e *EngineEnd) Receive() (Command, error) {
	frames := bufio.NewReader(&frameReader{from: e.conn})
	command, err := decodeCommand(gob.NewDecoder(frames))
	if err == nil {
		_, err = io.Copy(io.Discard, frames) // the empty frame
	}
	if err != nil {
		return Command{}, err
	}
	for _, descriptor := range command.descriptors() {
		if descriptor.file, err = e.readFile(); err != nil {
			command.Close()
			return Command{}, err
		}
	}
	return command, nil
}

// encodeCommand leaves out the configuration's text, for which the engine has no use.
func encodeCommand(to *gob.Encoder, command Command) error {
	if command.Snapshot == nil {
		return to.Encode(command)
	}
	snapshot, bare := *command.Snapshot, *command.Snapshot.Config
	listeners := bare.Listeners
	bare.Sources, bare.Listeners = config.Sources{}, slices.Clone(listeners)
	for i := range bare.Listeners {
		bare.Listeners[i].Routes = nil
	}
	snapshot.Config, command.Snapshot = &bare, &snapshot
	err := to.Encode(command)
	for i := 0; err == nil && i < len(listeners); i++ {
		err = encodeRoutes(to, listeners[i].Routes, new(config.Route))
	}
	return err
}

func decodeCommand(from *gob.Decoder) (command Command, err error) {
	if err := from.Decode(&command); err != nil || command.Snapshot == nil {
		return command, err
	}
	listeners := command.Snapshot.Config.Listeners
	for i := 0; err == nil && i < len(listeners); i++ {
		listeners[i].Routes, err = decodeRoutes(from)
	}
	return command, err
}

// encodeRoutes copies each route to childless, which saves it from allocating a copy.
func encodeRoutes(to *gob.Encoder, routes []config.Route, childless *config.Route) error {
	err := to.Encode(len(routes))
	for i := 0; err == nil && i < len(routes); i++ {
		*childless = routes[i]
		childless.Routes = nil
		if err = to.Encode(childless); err == nil {
			err = encodeRoutes(to, routes[i].Routes, childless)
		}
	}
	return err
}

func decodeRoutes(from *gob.Decoder) (routes []config.Route, err error) {
	var count int
	if err := from.Decode(&count); err != nil || count == 0 {
		return nil, err
	}
	routes = make([]config.Route, count)
	for i := 0; err == nil && i < count; i++ {
		if err = from.Decode(&routes[i]); err == nil {
			routes[i].Routes, err = decodeRoutes(from)
		}
	}
	return routes, err
}

// A frameWriter makes a frame of each write.
type frameWriter struct{ *link }

func (w frameWriter) Write(p []byte) (int, error) {
	if err := w.write(binary.LittleEndian.AppendUint32(nil, uint32(len(p))), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// A frameReader ends at an empty frame. It never reads past that, which would lose the descriptors that follow.
type frameReader struct {
	from  io.Reader
	left  uint32 // of the current frame
	ended bool
}

func (r *frameReader) Read(p []byte) (int, error) {
	if r.left == 0 && !r.ended {
		if err := binary.Read(r.from, binary.LittleEndian, &r.left); err != nil {
			return 0, err
		}
		r.ended = r.left == 0
	}
	if r.ended {
		return 0, io.EOF
	}
	n, err := r.from.Read(p[:min(len(p), int(r.left))])
	r.left -= uint32(n)
	return n, err
}
