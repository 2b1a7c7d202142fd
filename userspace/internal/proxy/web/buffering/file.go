package buffering

import (
	"crypto/rand"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// A disk keeps a twentieth of its size free for others, and at most this much.
const maxReserve = 1 << 30

// temporaryFolders serve a store that has no folder to write in. The first is seldom in memory.
var temporaryFolders = []string{"/var/tmp", "/tmp"}

// A call that waits for the disk holds a thread, while Go runs the workers on others. diskCalls bounds
// those threads.
var diskCalls = make(chan struct{}, 64)

func enterDisk() { diskCalls <- struct{}{} }
func leaveDisk() { <-diskCalls }

// A folder is where files are made. It is held open, since its path may be closed to this process.
type folder struct {
	mu  sync.Mutex
	dir *os.File // nil: the temporary folders
}

func (f *folder) use(dir *os.File) error {
	fd, err := unix.FcntlInt(dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("fcntl", err)
	}
	f.replace(os.NewFile(uintptr(fd), dir.Name()))
	return nil
}

func (f *folder) replace(dir *os.File) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir != nil {
		f.dir.Close()
	}
	f.dir = dir
}

// borrow returns a descriptor of the caller's own, so that a reload never waits for the disk. It is -1
// if there is no folder.
func (f *folder) borrow() (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dir == nil {
		return -1, nil
	}
	fd, err := unix.FcntlInt(f.dir.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	return fd, os.NewSyscallError("fcntl", err)
}

func (f *folder) create() (created *file, err error) {
	enterDisk()
	defer leaveDisk()
	dir, err := f.borrow()
	if err != nil {
		return nil, err
	}
	if dir >= 0 {
		defer unix.Close(dir)
		// A folder that was removed gives ENOENT, or EPERM on ext4.
		if created, err = createAt(dir, "."); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EROFS) {
			return created, err
		}
	}
	for _, path := range temporaryFolders {
		if created, err = createAt(unix.AT_FDCWD, path); err == nil {
			break
		}
	}
	return created, err
}

// A file has no name, so its space is freed when it is closed or the process dies.
type file struct{ fd int }

func createAt(dir int, path string) (*file, error) {
	const flags = unix.O_RDWR | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Openat(dir, path, flags|unix.O_TMPFILE, 0o600)
	if errors.Is(err, unix.EOPNOTSUPP) { // as on NFS
		name := filepath.Join(path, "cutwater-"+rand.Text())
		if fd, err = unix.Openat(dir, name, flags|unix.O_CREAT, 0o600); err == nil {
			_ = unix.Unlinkat(dir, name, 0) // whoever may create it may remove it
		}
	}
	if err != nil {
		return nil, os.NewSyscallError("openat", err)
	}
	descriptors.Opened(fd)
	return &file{fd}, nil
}

// freeSpace returns how much more the disk may take. It is negative once the reserve is touched.
func (f *file) freeSpace() int64 {
	enterDisk()
	defer leaveDisk()
	var disk unix.Statfs_t
	if unix.Fstatfs(f.fd, &disk) != nil || disk.Blocks == 0 {
		return math.MaxInt64 / 2 // it does not say, so only a write can tell
	}
	return int64(disk.Bavail)*disk.Bsize - min(int64(disk.Blocks)*disk.Bsize/20, maxReserve)
}

// writeAt writes pieces of that size in all.
func (f *file) writeAt(pieces [][]byte, offset, size int64) error {
	enterDisk()
	defer leaveDisk()
	n, err := unix.Pwritev(f.fd, pieces, offset)
	if err == nil && int64(n) < size {
		err = unix.ENOSPC // a file takes less only when it can take no more
	}
	return os.NewSyscallError("pwritev", err)
}

func (f *file) readAt(room []byte, offset int64) error {
	enterDisk()
	defer leaveDisk()
	n, err := unix.Pread(f.fd, room, offset)
	if err == nil && n < len(room) {
		err = io.ErrUnexpectedEOF
	}
	return os.NewSyscallError("pread", err)
}

func (f *file) close() {
	enterDisk()
	defer leaveDisk()
	unix.Close(f.fd)
}
