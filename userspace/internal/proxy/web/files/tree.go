package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cutwater/cutwater/internal/clock"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

const (
	// maxLinks is how many links a path may pass through inside a root. It is os.Root's own bound.
	maxLinks = 8
	// warningPause is the least time between two of a folder's warnings, which any client can provoke.
	warningPause = 10 * time.Second
)

var errOutside = fmt.Errorf("%w: a symbolic link leaves the root", ErrMissing)

// A tree is the root as one request finds it, and applies the rule for links. Names are relative and clean.
type tree struct {
	path     string   // ends in a slash
	confined *os.Root // nil if links may lead anywhere
}

// openTree is for callers that have passed the gate. They must close the tree.
func (f *Folder) openTree(r *message.Request) (tree, error) {
	if descriptors.Tight() { // asking for the context allocates
		if err := descriptors.Await(r.Context()); err != nil {
			return tree{}, err
		}
	}
	if f.AnyLink {
		return tree{path: f.Root + "/"}, nil
	}
	root, err := os.OpenRoot(f.Root + "/") // with the slash, a FIFO in the root's place fails at once
	if err != nil {
		return tree{}, classify(err)
	}
	return tree{root.Name(), root}, nil
}

func (t tree) close() {
	if t.confined != nil {
		t.confined.Close()
	}
}

func (t tree) open(name string, flags int) (*os.File, error) {
	// Without O_NONBLOCK, opening a FIFO would wait for its writer.
	flags |= os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY
	if t.confined == nil {
		file, err := os.OpenFile(t.path+name, flags, 0)
		return file, classify(err)
	}
	return inside(t, name, func(name string) (*os.File, error) { return t.confined.OpenFile(name, flags, 0) })
}

func (t tree) stat(name string) (fs.FileInfo, error) {
	if t.confined == nil {
		info, err := os.Stat(t.path + name)
		return info, classify(err)
	}
	return inside(t, name, t.confined.Stat)
}

// is fails unless the name leads to something of that kind.
func (t tree) is(want Kind, name string) error {
	info, err := t.stat(name)
	if err != nil {
		return err
	}
	if kind, _ := kindOf(info.Mode()); kind != want {
		return ErrMissing
	}
	return nil
}

// linksToPHP reports whether a file's name is a link to PHP source, as "index.html" can be to "index.php".
func (t tree) linksToPHP(name string) bool {
	if _, err := os.Readlink(t.path + name); err != nil {
		return false
	}
	target, err := filepath.EvalSymlinks(t.path + name)
	return err != nil || isPHP(target)
}

// inside makes a call of os.Root, which refuses every absolute link. It then tries again with the name
// that the links lead to. That call is confined too, so a link that changes in between gains nothing.
func inside[T any](t tree, name string, call func(name string) (T, error)) (T, error) {
	result, err := call(name)
	err = classify(err)
	if !errors.Is(err, errOutside) {
		return result, err
	}
	name, err = t.resolve(name)
	if err != nil {
		return result, err
	}
	result, err = call(name)
	return result, classify(err)
}

// resolve returns the name without links. Each segment must end inside the root, or else a link to a
// folder outside would let a client look around there for a way back.
func (t tree) resolve(name string) (string, error) {
	root, err := filepath.EvalSymlinks(t.path)
	if err != nil {
		return "", ErrMissing
	}
	resolved, links := ".", 0
	for segment := range strings.SplitSeq(name, "/") {
		resolved = filepath.Join(resolved, segment)
		info, err := t.confined.Lstat(resolved)
		if err != nil {
			return "", classify(err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		links++
		target, err := filepath.EvalSymlinks(filepath.Join(root, resolved))
		if errors.Is(err, fs.ErrPermission) {
			return "", errOutside // most likely, and what lies outside is not for a client to learn
		}
		if err != nil || links > maxLinks {
			return "", ErrMissing
		}
		resolved, err = filepath.Rel(root, target)
		if err != nil || !filepath.IsLocal(resolved) {
			return "", errOutside
		}
	}
	return resolved, nil
}

// classify turns each failure that only a name can cause into ErrMissing.
func classify(err error) error {
	if err == nil {
		return nil
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return errOutside // os.Root's own refusal
	}
	switch errno {
	case syscall.ENOENT, syscall.ENOTDIR, syscall.ENAMETOOLONG, syscall.ELOOP, syscall.ENXIO, syscall.EINVAL:
		return ErrMissing
	default:
		return err
	}
}

// explain logs why a path that the operator can see on the disk counts as missing.
func (f *Folder) explain(err error, urlPath string) {
	if f.Logger == nil || !errors.Is(err, errOutside) {
		return
	}
	now, last := clock.Now(), f.warned.Load()
	if last != 0 && now.Time().Sub(clock.Instant(last).Time()) < warningPause || !f.warned.CompareAndSwap(last, int64(now)) {
		return
	}
	f.Logger.Warn("a symbolic link leaves the root, so the file counts as missing; to follow it, set `symlinks: any`",
		"root", f.Root, "path", urlPath)
}
