// Package files finds the file that a path names below a root, and answers requests for it.
package files

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/compress"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// Open fails with one of these, with a *Rerouted, with fs.ErrPermission, or with a fault of the system.
var (
	// ErrMissing covers all that is not served: hidden names, folders with no index, links that
	// leave the root, and whatever is not a regular file.
	ErrMissing = errors.New("no such file")
	// ErrNeedsSlash says that the path names a folder that has an index or may be listed, but does not end in a slash.
	ErrNeedsSlash = errors.New("the folder's path lacks its slash")
	// ErrNeedsListing says that the path names a folder with no index, which may be listed.
	ErrNeedsListing = errors.New("the folder has no index")
)

// Rerouted says that a folder's index is a file for another route to answer.
type Rerouted struct{ Name string }

func (r *Rerouted) Error() string { return "the index " + r.Name + " is routed again" }

// siblings are the precompressed forms of a file, in the order that they are preferred.
var siblings = [...]struct{ coding, suffix string }{{"br", ".br"}, {"zstd", ".zst"}, {"gzip", ".gz"}}

// Options say what a folder serves.
type Options struct {
	Root    string
	Index   []Index // tried in this order
	Hidden  Hidden
	AnyLink bool              // symbolic links may lead out of the root
	Types   map[string]string // by extension, in lower case and with no dot; "*" stands for unknown ones
	Browse  bool              // a folder with no index may be listed
	// OftenMissing makes a missing path cheap, for one more stat of each file that is opened.
	OftenMissing bool
	Logger       *slog.Logger // may be nil
}

// An Index is a name to try in a folder.
type Index struct {
	Name    string
	Reroute bool // the file is only looked for, so it may be PHP source
}

// A Folder serves what is below one root. It holds no descriptor: each request looks the root up anew,
// so the root may appear late, or be a link that a deployment swaps. Any goroutine may use it.
type Folder struct {
	Options
	disk   gate
	recent copies
	warned atomic.Int64 // a clock.Instant
}

// NewFolder returns a folder. Nobody may change its options afterwards.
func NewFolder(options Options) *Folder {
	options.Index = slices.DeleteFunc(slices.Clone(options.Index), func(index Index) bool {
		return options.Hidden.coversName(index.Name) || !index.Reroute && options.Hidden.covers(index.Name)
	})
	return &Folder{Options: options, disk: newGate()}
}

// Open finds the file for a decoded path, or its sibling in a coding that the client accepts. The
// caller must close it. The request's end bounds every wait for the disk, the file's reads included.
func (f *Folder) Open(r *message.Request, urlPath []byte) (*File, error) {
	return f.lookUp(r, urlPath, false)
}

// OpenFallback is Open for a file that stands in for a missing one. Caches must ask again before each
// use of its reply, and neither dates nor ranges count, since a client may have them from the real file.
func (f *Folder) OpenFallback(r *message.Request, urlPath []byte) (*File, error) {
	return f.lookUp(r, urlPath, true)
}

func (f *Folder) lookUp(r *message.Request, urlPath []byte, fallback bool) (*File, error) {
	// The wish borrows the path for as long as it is only looked up.
	w := wish{path: unsafe.String(unsafe.SliceData(urlPath), len(urlPath)), fallback: fallback}
	codings := r.Header.Get("Accept-Encoding")
	for i, sibling := range siblings {
		w.accepts[i] = compress.Accepts(codings, sibling.coding)
	}
	copied := f.recent.recall(w)
	if copied != nil && copied.checkedFor(r) {
		return copied, nil
	}
	if copied == nil && f.Hidden.covers(w.path) {
		return nil, ErrMissing
	}
	if err := f.disk.enter(r); err != nil {
		return nil, err
	}
	defer f.disk.leave()
	if copied != nil && copied.check() {
		return copied, nil
	}
	if f.OftenMissing && f.lacks(w.path) {
		return nil, ErrMissing
	}
	w.path = string(urlPath)
	r.HoldDescriptors(1)
	file, err := f.open(r, w)
	if err != nil {
		r.HoldDescriptors(-1)
		f.explain(err, w.path)
		return nil, err
	}
	file.reader, file.disk = r, f.disk
	f.recent.keep(w, file)
	return file, nil
}

func (f *Folder) open(r *message.Request, w wish) (*File, error) {
	t, err := f.openTree(r)
	if err != nil {
		return nil, err
	}
	defer t.close()
	found, err := f.find(t, w.path)
	if err != nil {
		return nil, err
	}
	if !f.Hidden.ServePHP && t.linksToPHP(found.name) {
		found.file.Close()
		return nil, ErrMissing
	}
	descriptors.Opened(int(found.file.Fd()))
	file := &File{entry: found, mediaType: mediaType(found.name, f.Types), fallback: w.fallback}
	file.sources = []source{t.source(found.name, found.info)}
	file.preferSibling(t, w)
	return file, nil
}

func (f *Folder) find(t tree, urlPath string) (entry, error) {
	name, slash := path.Join(".", urlPath), strings.HasSuffix(urlPath, "/")
	if slash {
		return f.findIndex(t, name)
	}
	found, err := openRegular(t, name)
	if !errors.Is(err, ErrMissing) || errors.Is(err, errOutside) {
		return found, err
	}
	found, err = f.findIndex(t, name)
	_, rerouted := errors.AsType[*Rerouted](err)
	switch {
	case err == nil:
		found.file.Close()
	case !rerouted && !errors.Is(err, ErrNeedsListing):
		return entry{}, err
	}
	return entry{}, ErrNeedsSlash
}

func (f *Folder) findIndex(t tree, folder string) (entry, error) {
	failure := ErrMissing
	for _, index := range f.Index {
		found, err := index.open(t, folder)
		if !errors.Is(err, ErrMissing) {
			return found, err
		}
		if errors.Is(err, errOutside) {
			failure = err
		}
	}
	if f.Browse && t.is(Directory, folder) == nil {
		return entry{}, ErrNeedsListing
	}
	return entry{}, failure
}

func (i Index) open(t tree, folder string) (entry, error) {
	name := path.Join(folder, i.Name)
	if !i.Reroute {
		return openRegular(t, name)
	}
	if err := t.is(Regular, name); err != nil {
		return entry{}, err
	}
	return entry{}, &Rerouted{i.Name}
}

// preferSibling swaps the file for its best precompressed form. One that is stale or cannot be read is passed over.
func (f *File) preferSibling(t tree, w wish) {
	for i, sibling := range siblings {
		found, err := openRegular(t, f.name+sibling.suffix)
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
			f.entry, f.coding, f.sources = found, sibling.coding, append(f.sources, t.source(found.name, found.info))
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

// openRegular asks the descriptor what it is, since a name may change between two calls.
func openRegular(t tree, name string) (entry, error) {
	file, err := t.open(name, 0)
	if err != nil {
		return entry{}, err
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
