// Package files finds the file that a path names below a root, and answers requests for it.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/compress"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// Open fails with one of these, with fs.ErrPermission, or with a fault of the system.
var (
	// ErrMissing covers all that is not served: hidden names, folders with no index, links that
	// leave the root, and whatever is not a regular file.
	ErrMissing = errors.New("no such file")
	// ErrNeedsSlash says that the path names a folder with an index, but does not end in a slash.
	ErrNeedsSlash = errors.New("the folder's path lacks its slash")
)

// siblings are the precompressed forms of a file, in the order that they are preferred.
var siblings = [...]struct{ coding, suffix string }{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

// A Folder serves what is below one root. It holds no descriptor: each request looks the root up anew,
// so the root may appear late, or be a link that a deployment swaps. Any goroutine may use it.
type Folder struct {
	root   string
	index  []string
	hidden Hidden
	disk   gate
	recent copies
}

// NewFolder returns a folder whose index files are tried in the order given.
func NewFolder(root string, index []string, hidden Hidden) *Folder {
	index = slices.DeleteFunc(slices.Clone(index), hidden.covers)
	return &Folder{root: root, index: index, hidden: hidden, disk: newGate()}
}

// Open finds the file for a decoded path, or its sibling in a coding that the client accepts. The
// caller must close it. The request's end bounds every wait for the disk, the file's reads included.
func (f *Folder) Open(r *message.Request, urlPath []byte) (*File, error) {
	// The wish borrows the path for as long as it is only looked up.
	w := wish{path: unsafe.String(unsafe.SliceData(urlPath), len(urlPath))}
	codings := r.Header.Get("Accept-Encoding")
	for i, sibling := range siblings {
		w.accepts[i] = compress.Accepts(codings, sibling.coding)
	}
	copied := f.recent.recall(w)
	if copied != nil && copied.checkedFor(r) {
		return copied, nil
	}
	if copied == nil && f.hidden.covers(w.path) {
		return nil, ErrMissing
	}
	if err := f.disk.enter(r); err != nil {
		return nil, err
	}
	defer f.disk.leave()
	if copied != nil && copied.check() {
		return copied, nil
	}
	w.path = string(urlPath)
	r.HoldDescriptors(1)
	file, err := f.open(r, w)
	if err != nil {
		r.HoldDescriptors(-1)
		return nil, err
	}
	file.reader, file.disk = r, f.disk
	f.recent.keep(w, file)
	return file, nil
}

func (f *Folder) open(r *message.Request, w wish) (*File, error) {
	if descriptors.Tight() { // asking for the context allocates
		if err := descriptors.Await(r.Context()); err != nil {
			return nil, err
		}
	}
	root, err := os.OpenRoot(f.root + "/") // with the slash, a FIFO in the root's place fails at once
	if err != nil {
		return nil, classify(err)
	}
	defer root.Close()
	found, err := f.find(root, w.path)
	if err != nil {
		return nil, err
	}
	descriptors.Opened(int(found.file.Fd()))
	file := &File{entry: found, mediaType: mediaType(found.name), sources: []source{found.source(root)}}
	file.preferSibling(root, w)
	return file, nil
}

func (f *Folder) find(root *os.Root, urlPath string) (entry, error) {
	name, slash := path.Join(".", urlPath), strings.HasSuffix(urlPath, "/")
	if slash {
		return f.findIndex(root, name)
	}
	found, err := openRegular(root, name)
	if !errors.Is(err, ErrMissing) {
		return found, err
	}
	if found, err = f.findIndex(root, name); err != nil {
		return entry{}, err
	}
	found.file.Close()
	return entry{}, ErrNeedsSlash
}

func (f *Folder) findIndex(root *os.Root, folder string) (entry, error) {
	for _, index := range f.index {
		if found, err := openRegular(root, path.Join(folder, index)); !errors.Is(err, ErrMissing) {
			return found, err
		}
	}
	return entry{}, ErrMissing
}

// preferSibling swaps the file for its best precompressed form. One that is stale or cannot be read is passed over.
func (f *File) preferSibling(root *os.Root, w wish) {
	for i, sibling := range siblings {
		found, err := openRegular(root, f.name+sibling.suffix)
		if err != nil {
			continue
		}
		if isStale(found.info.ModTime(), f.info.ModTime()) {
			found.file.Close()
			continue
		}
		f.varies = true
		if w.accepts[i] {
			f.file.Close()
			f.entry, f.coding, f.sources = found, sibling.coding, append(f.sources, found.source(root))
			return
		}
		found.file.Close()
	}
}

// isStale allows for compressors that copy the original's time, but only its whole seconds.
func isStale(sibling, original time.Time) bool {
	return sibling.Before(original) && !sibling.Equal(original.Truncate(time.Second))
}

// An entry is an open regular file.
type entry struct {
	name string
	file *os.File
	info fs.FileInfo
}

func (e entry) source(root *os.Root) source {
	return source{root.Name() + e.name + "\x00", stampOf(e.info.Sys().(*syscall.Stat_t))}
}

// openRegular asks the descriptor what it is, since a name may change between two calls.
func openRegular(root *os.Root, name string) (entry, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for its writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return entry{}, classify(err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = ErrMissing
	}
	if err != nil {
		file.Close()
		return entry{}, err
	}
	return entry{name, file, info}, nil
}

// classify turns each failure that only a name can cause into ErrMissing.
func classify(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return ErrMissing // os.Root's own refusal of a path that escapes
	}
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.ENXIO, syscall.EINVAL:
		return ErrMissing
	default:
		return err
	}
}
