package stream

import (
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// sockets watches every wrapped socket in the process.
var sockets = watcher{conns: map[int32]*fallback{}}

// A watcher learns of peers' departures without reading. Its epoll descriptor and its goroutine
// exist only while it has sockets.
type watcher struct {
	mu     sync.Mutex
	conns  map[int32]*fallback
	lastID int32
	epoll  *os.File
	fd     int
}

// add returns the id to remove c by, or zero if the kernel refuses, which leaves it to c's reads.
func (w *watcher) add(c *fallback) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.epoll == nil && w.start() != nil {
		return 0
	}
	defer w.stopIfEmpty()
	for taken := true; taken; _, taken = w.conns[w.lastID] {
		w.lastID = w.lastID%math.MaxInt32 + 1
	}
	event := unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLET, Fd: w.lastID}
	var refused error
	err := c.socket.Control(func(fd uintptr) { refused = unix.EpollCtl(w.fd, unix.EPOLL_CTL_ADD, int(fd), &event) })
	if err != nil || refused != nil {
		return 0
	}
	w.conns[w.lastID] = c
	return w.lastID
}

// remove forgets a socket that is about to be closed, which takes it out of the epoll set.
func (w *watcher) remove(id int32) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.conns, id)
	w.stopIfEmpty()
}

func (w *watcher) start() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return err
	}
	w.fd, w.epoll = fd, os.NewFile(uintptr(fd), "epoll")
	go w.run(w.epoll)
	return nil
}

func (w *watcher) stopIfEmpty() {
	if len(w.conns) == 0 {
		w.epoll.Close()
		w.epoll = nil
	}
}

// run reports events until epoll is closed.
func (w *watcher) run(epoll *os.File) {
	raw, err := epoll.SyscallConn()
	if err != nil {
		return
	}
	var events [64]unix.EpollEvent
	var count int
	collect := func(fd uintptr) bool {
		count, _ = unix.EpollWait(int(fd), events[:], 0) // with no wait, nothing can interrupt it
		return count > 0
	}
	for raw.Read(collect) == nil {
		for _, event := range events[:count] {
			w.report(event)
		}
	}
}

func (w *watcher) report(event unix.EpollEvent) {
	w.mu.Lock()
	c := w.conns[event.Fd]
	w.mu.Unlock()
	if c != nil {
		// A hang-up also follows when both ends have finished cleanly.
		c.peerGone(event.Events&unix.EPOLLERR != 0 || event.Events&unix.EPOLLHUP != 0 && !c.writeClosed.Load())
	}
}
