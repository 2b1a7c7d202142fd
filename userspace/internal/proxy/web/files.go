package web

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// static is the action that serves files, and may leave the rest to an upstream or a nested route.
type static struct {
	source    *config.Files
	folder    *files.Folder
	reroutes  bool // some index does
	otherwise *proxy
	nested    *route
}

func (c *compiler) folder(source *config.FileTree, index []files.Index) *files.Folder {
	return files.NewFolder(c.folderOptions(source, index))
}

func (c *compiler) folderOptions(source *config.FileTree, index []files.Index) files.Options {
	return files.Options{
		Root: source.Root, Index: index, Hidden: files.Hidden{Patterns: source.Hide, ServePHP: source.ServePHP},
		AnyLink: source.AnyLink, Types: source.Types, Logger: c.router.shared.Logger,
	}
}

func (c *compiler) files(route *config.Route) (_ action, err error) {
	source := route.Files
	a, options := static{source: source}, c.folderOptions(&source.FileTree, nil)
	for _, index := range source.Index {
		options.Index = append(options.Index, files.Index(index))
		a.reroutes = a.reroutes || index.Reroute
	}
	if source.Otherwise != "" {
		a.otherwise = c.proxyTo(source.Otherwise, &route.Settings)
	}
	if source.OtherwiseRoute != nil {
		a.nested, err = c.nested(source.OtherwiseRoute)
	}
	options.Browse = source.Browse
	options.OftenMissing = source.Try != nil || source.Fallback != nil || a.otherwise != nil || a.nested != nil
	a.folder = files.NewFolder(options)
	return a, err
}

var errNotReading = errors.New("the method is neither GET nor HEAD")

func (a static) serve(x *exchange) {
	found := a.find(x)
	defer found.close()
	if found.missing() || errors.Is(found.err, errNotReading) {
		a.passOn(x, found.err)
		return
	}
	if errors.Is(found.err, files.ErrNeedsSlash) {
		a.redirectToFolder(x)
		return
	}
	if !x.admitPath(found.asked) {
		return
	}
	index, rerouted := errors.AsType[*files.Rerouted](found.err)
	switch {
	case found.err == nil:
		a.sendFile(x, found.file)
	case rerouted:
		x.reroute(x.targetBelow(found.asked, index.Name))
	case errors.Is(found.err, files.ErrNeedsListing):
		a.sendListing(x, found.path)
	default:
		a.failFile(x, found.err)
	}
}

// find leaves other methods than GET and HEAD only the index that is routed again, such as a form's script.
func (a static) find(x *exchange) lookup {
	if method := x.request.Method; method == http.MethodGet || method == http.MethodHead {
		found := a.search(x)
		if found.missing() && a.source.Fallback != nil {
			return a.fallBack(x)
		}
		return found
	}
	if a.reroutes {
		found := a.search(x)
		if found.rerouted() {
			return found
		}
		found.close()
	}
	return lookup{err: errNotReading}
}

func (a static) passOn(x *exchange, err error) {
	switch {
	case a.otherwise != nil:
		a.otherwise.forward(x)
	case a.nested != nil:
		x.divert(a.nested)
	default:
		a.failFile(x, err)
	}
}

// targetBelow returns the target for a name in a folder, with the current query, in x.scratch.
func (x *exchange) targetBelow(folder []byte, name string) []byte {
	_, query := splitTarget(x.request.Target)
	path := escapeFrom(append(append(x.scratch[:0], folder...), name...), 0, &inPath)
	x.scratch = append(path, query...)
	return x.scratch
}

func (a static) sendListing(x *exchange, path []byte) {
	page, err := a.folder.List(x.request, path, string(x.path))
	if err != nil {
		a.failFile(x, err)
		return
	}
	x.request.Hold(cap(page))
	defer x.request.Hold(-cap(page))
	x.head.Header.Add("Cache-Control", "no-cache")
	x.replyAs(http.StatusOK, "text/html; charset=utf-8", page)
}

func (a static) sendFile(x *exchange, file *files.File) {
	head := &x.head
	defer head.Reset()
	if body, answered := file.AnswerWhole(x.request, head); answered {
		x.sendBytes(head, body)
		return
	}
	file.Answer(x.request, head, func(body io.Reader) {
		if head.Status >= http.StatusBadRequest {
			x.fail(head.Status, "")
		} else {
			x.send(head, body)
		}
	})
}

// redirectToFolder starts from the path that routes match, whose separators are merged: a client's
// "//elsewhere.example" cannot make the location name a host.
func (a static) redirectToFolder(x *exchange) {
	folder := url.URL{Path: string(x.path) + "/"}
	_, query := splitTarget(x.request.Target)
	x.head.Header.AddBytes("Location", appendVisible([]byte(folder.EscapedPath()), query))
	x.reply(http.StatusMovedPermanently, nil)
}

func (a static) failFile(x *exchange, err error) {
	switch {
	case errors.Is(err, errNotReading):
		x.head.Header.Add("Allow", "GET, HEAD")
		x.fail(http.StatusMethodNotAllowed, "")
	case errors.Is(err, files.ErrMissing):
		x.fail(http.StatusNotFound, "")
	case errors.Is(err, fs.ErrPermission):
		x.fail(http.StatusForbidden, "the server may not read the file or its folder")
	case descriptors.Exhausted(err):
		x.giveWay()
	case x.request.Err() != nil:
		x.writer.Abort()
	default:
		x.fail(http.StatusInternalServerError, "the file could not be opened")
	}
}
