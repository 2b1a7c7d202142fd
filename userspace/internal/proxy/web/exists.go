package web

import (
	"errors"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
	"github.com/cutwater/cutwater/userspace/internal/shared/match"
)

// testedFolders are those that "exists" looks into, by their roots.
type testedFolders map[string]*files.Folder

func (folders testedFolders) add(set match.Set) {
	for _, root := range set.Roots() {
		if folders[root] == nil {
			folders[root] = files.NewFolder(files.Options{Root: root, AnyLink: true})
		}
	}
}

// KindOf implements match.Disk.
func (x *exchange) KindOf(root string, path []byte) (match.FileKind, error) {
	kind, err := x.listener.folders[root].StatUnhidden(x.request, path)
	switch {
	case errors.Is(err, files.ErrMissing):
		return match.Missing, nil
	case err != nil:
		return match.Missing, err
	case kind == files.Directory:
		return match.Folder, nil
	}
	return match.File, nil
}

// failFileTest answers a request whose route depends on a file that could not be tested.
func (x *exchange) failFileTest() {
	if x.request.Err() != nil {
		x.writer.Abort()
		return
	}
	x.router.warn(`a file could not be tested for "exists"; check that its folders may be searched`, x)
	x.failPlainly(http.StatusInternalServerError, "the route depends on a file that could not be tested")
}
