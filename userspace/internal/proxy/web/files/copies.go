package files

import (
	"io"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/internal/stream"
	"github.com/cutwater/cutwater/protocols/message"
)

const (
	maxCopySize = 64 << 10
	// maxCopyMemory bounds the copies of all folders together, each taken for copyOverhead more than its text.
	maxCopyMemory = 32 << 20
	copyOverhead  = 1 << 10
	// copyLife bounds how long a new sibling or index file goes unnoticed.
	copyLife = time.Second
	// settleTime is how long a file must have been left alone, so that its next change gets another time.
	settleTime = time.Second
)

var copyMemory atomic.Int64

// copies holds the small files that a folder has served within copyLife.
type copies struct {
	files sync.Map // from wish to *File, and from question to *finding; reading it writes to nothing that workers share

	mutex sync.Mutex // held to change files
	size  int64
}

// A wish is all that decides which file a request gets.
type wish struct {
	path     string
	accepts  [len(siblings)]bool
	fallback bool
}

// A stamp differs after any change to a file's content or permissions, or to what its name leads to.
type stamp struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func stampOf(status *syscall.Stat_t) stamp {
	return stamp{status.Dev, status.Ino, status.Size, status.Ctim}
}

// A source is a name on which a file depends, and what it led to.
type source struct {
	path string // ends in a NUL, for the kernel
	stamp
}

func (t tree) source(name string, info fs.FileInfo) source {
	return source{t.path + name + "\x00", stampOf(info.Sys().(*syscall.Stat_t))}
}

func (s *source) unchanged() bool {
	var status syscall.Stat_t
	return statAt(unsafe.StringData(s.path), &status) == 0 && stampOf(&status) == s.stamp
}

// statAt does without syscall.Stat, which allocates a copy of the path to end it in a NUL.
func statAt(path *byte, status *syscall.Stat_t) syscall.Errno {
	base := unix.AT_FDCWD
	_, _, errno := unix.Syscall6(unix.SYS_NEWFSTATAT, uintptr(base), uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(status)), 0, 0, 0)
	return errno
}

// A proof is what shows that something kept is still true.
type proof struct {
	sources []source
	checked atomic.Int64 // a clock.Instant: when a check began that found the sources unchanged
}

// recall returns a copy, which may be out of date, or nil.
func (c *copies) recall(w wish) *File {
	found, _ := c.files.Load(w)
	file, _ := found.(*File)
	return file
}

func (c *copies) recallFinding(q question) *finding {
	found, _ := c.files.Load(q)
	known, _ := found.(*finding)
	return known
}

// checkedFor reports whether the copy was found true after the request had arrived. The requests of one
// batch thus share a check, and still none misses a change that was made before it was sent.
func (p *proof) checkedFor(r *message.Request) bool {
	return r.Peer != nil && clock.Instant(p.checked.Load()).Time().After(stream.ArrivedBy(r.Peer.Context))
}

// check asks the disk whether the copy is still true.
func (p *proof) check() bool {
	began := clock.Now()
	for i := range p.sources {
		if !p.sources[i].unchanged() {
			return false
		}
	}
	p.checked.Store(int64(began))
	return true
}

// keep reads an open file into memory and closes it, if it suits. From then on the file never changes.
func (c *copies) keep(w wish, file *File) {
	cost := file.info.Size() + int64(len(w.path)) + copyOverhead
	if file.info.Size() > maxCopySize || !file.settled() {
		return
	}
	if copyMemory.Add(cost) > maxCopyMemory || !file.load() {
		copyMemory.Add(-cost)
		return
	}
	c.store(w, file, cost)
}

func (c *copies) keepFinding(q question, found *finding) {
	cost := int64(2*len(q.path)) + copyOverhead
	if copyMemory.Add(cost) > maxCopyMemory {
		copyMemory.Add(-cost)
		return
	}
	c.store(q, found, cost)
}

func (c *copies) store(key, value any, cost int64) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.size == 0 {
		time.AfterFunc(copyLife, c.forget)
	}
	c.files.Store(key, value)
	c.size += cost
}

func (c *copies) forget() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	copyMemory.Add(-c.size)
	c.files.Clear()
	c.size = 0
}

func (f *File) settled() bool {
	for _, s := range f.sources {
		if time.Since(time.Unix(s.changed.Unix())) < settleTime {
			return false
		}
	}
	return true
}

func (f *File) load() bool {
	content := make([]byte, f.info.Size())
	if _, err := f.file.ReadAt(content, 0); err != nil {
		return false
	}
	f.Close()
	f.file, f.reader, f.content = nil, nil, content
	f.Answer(&message.Request{Method: http.MethodHead}, &f.wholeHead, func(io.Reader) {})
	return true
}
