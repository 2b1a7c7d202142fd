package files

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"unsafe"

	"github.com/cutwater/cutwater/protocols/message"
)

// A Kind is what a path names.
type Kind uint8

// The kinds. All else counts as missing.
const (
	Regular Kind = iota + 1
	Directory
)

func kindOf(mode fs.FileMode) (Kind, error) {
	switch {
	case mode.IsRegular():
		return Regular, nil
	case mode.IsDir():
		return Directory, nil
	}
	return 0, ErrMissing
}

// A question is a path that Stat was asked about, as a key among the copies.
type question struct{ path string }

// A finding is the answer to a question, and is kept and checked as a copy is.
type finding struct {
	kind Kind
	proof
}

// Stat says what a decoded path names, and fails as Open does. It sees PHP source, but no other hidden
// name. A path that was found within the last second costs one stat, which requests that arrive together
// share. A missing one costs one stat too. Neither allocates.
func (f *Folder) Stat(r *message.Request, urlPath []byte) (Kind, error) {
	return f.statUnless(f.Hidden.coversName, r, urlPath)
}

// StatUnhidden is Stat that sees every name below the root. The two share their findings, so a folder
// is asked through only one of them.
func (f *Folder) StatUnhidden(r *message.Request, urlPath []byte) (Kind, error) {
	return f.statUnless(climbs, r, urlPath)
}

func climbs(urlPath string) bool {
	return strings.Contains(urlPath, "/../") || strings.HasSuffix(urlPath, "/..") || !strings.HasPrefix(urlPath, "/")
}

func (f *Folder) statUnless(isHidden func(urlPath string) bool, r *message.Request, urlPath []byte) (Kind, error) {
	borrowed := unsafe.String(unsafe.SliceData(urlPath), len(urlPath))
	known := f.recent.recallFinding(question{borrowed})
	if known != nil && known.checkedFor(r) {
		return known.kind, nil
	}
	if known == nil && isHidden(borrowed) {
		return 0, ErrMissing
	}
	if err := f.disk.enter(r); err != nil {
		return 0, err
	}
	defer f.disk.leave()
	if known != nil && known.check() {
		return known.kind, nil
	}
	if f.lacks(borrowed) {
		return 0, ErrMissing
	}
	q := question{string(urlPath)}
	found, err := f.stat(r, q.path)
	if err != nil {
		f.explain(err, q.path)
		return 0, err
	}
	f.recent.keepFinding(q, found)
	return found.kind, nil
}

// lacks reports whether nothing has that path, wherever links may lead. When in doubt, it says no.
func (f *Folder) lacks(urlPath string) bool {
	var buffer [512]byte
	if len(f.Root)+len(urlPath)+2 > len(buffer) {
		return false
	}
	full := append(append(append(append(buffer[:0], f.Root...), '/'), urlPath...), 0)
	var status syscall.Stat_t
	errno := statAt(&full[0], &status)
	return errno == syscall.ENOENT || errno == syscall.ENOTDIR
}

func (f *Folder) stat(r *message.Request, urlPath string) (*finding, error) {
	t, err := f.openTree(r)
	if err != nil {
		return nil, err
	}
	defer t.close()
	name := path.Join(".", urlPath)
	info, err := t.stat(name)
	if err != nil {
		return nil, err
	}
	kind, err := kindOf(info.Mode())
	if err != nil || kind == Regular && strings.HasSuffix(urlPath, "/") {
		return nil, ErrMissing
	}
	return &finding{kind, proof{sources: []source{t.source(name, info)}}}, nil
}
