package match

import (
	"slices"
	"strings"
)

// A FileKind is what a path names on the disk.
type FileKind uint8

// The kinds. AnyKind is only asked for, and stands for both.
const (
	Missing FileKind = 0
	File    FileKind = 1
	Folder  FileKind = 2
	AnyKind          = File | Folder
)

// A Disk says what a decoded path names below a root. It may wait.
type Disk interface {
	KindOf(root string, path []byte) (FileKind, error)
}

// Exists is the key "exists".
type Exists struct {
	Root string // absolute
	Path string // decoded; empty for the request's
	Kind FileKind
}

type exists struct {
	Exists
	fixed []byte
}

func newExists(e Exists) *exists { return &exists{e, []byte(e.Path)} }

func (e *exists) Holds(r *Request) bool {
	path := e.fixed
	if len(path) == 0 {
		path = r.Path
	}
	if len(path) == 0 || r.diskErr != nil || r.Abandoned() {
		return false
	}
	r.Finish() // a slow disk must not hold up the lane
	kind, err := r.Disk.KindOf(e.Root, path)
	r.diskErr = err
	return kind&e.Kind != 0
}

// DiskErr says why a file could not be tested. The outcome of matching then means nothing.
func (r *Request) DiskErr() error { return r.diskErr }

func (e *exists) Covers(other Matcher) bool {
	inner, ok := other.(*exists)
	return ok && inner.Exists == e.Exists
}

func (*exists) Excludes(Matcher) bool { return false }

func (e *exists) Label() string { return strings.TrimSpace("exists " + e.Path) }

func (e *exists) Traits() Traits {
	if e.Path == "" {
		return ReadsPath
	}
	return 0
}

// Roots returns the folders in which the set tests for files, below Not too.
func (s Set) Roots() (roots []string) {
	for _, e := range s.Exists {
		roots = append(roots, e.Root)
	}
	for _, excluded := range s.Not {
		roots = slices.Concat(roots, excluded.Roots())
	}
	return roots
}
