package web

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
	"github.com/cutwater/cutwater/userspace/internal/shared/descriptors"
)

// static is the action that serves files, and may leave the rest to an upstream.
type static struct {
	folder    *files.Folder
	otherwise *proxy
}

func (c *compiler) folder(source *config.FileTree, index []files.Index) *files.Folder {
	return files.NewFolder(files.Options{
		Root: source.Root, Index: index, Hidden: files.Hidden{Patterns: source.Hide, ServePHP: source.ServePHP},
		AnyLink: source.AnyLink, Types: source.Types, Logger: c.router.shared.Logger,
	})
}

func (c *compiler) files(source *config.Route) (action, error) {
	var index []files.Index
	for _, name := range source.Files.Index {
		index = append(index, files.Index{Name: name})
	}
	a := static{folder: c.folder(&source.Files.FileTree, index)}
	if name := source.Files.Otherwise; name != "" {
		a.otherwise = c.proxyTo(name, &source.Settings)
	}
	return a, nil
}

var errNotReading = errors.New("the method is neither GET nor HEAD")

func (a static) serve(x *exchange) {
	file, err := a.open(x)
	switch {
	case err == nil:
		defer file.Close()
		a.sendFile(x, file)
	case errors.Is(err, files.ErrNeedsSlash):
		a.redirectToFolder(x)
	case a.otherwise != nil && (errors.Is(err, files.ErrMissing) || errors.Is(err, errNotReading)):
		a.otherwise.forward(x)
	default:
		a.failFile(x, err)
	}
}

func (a static) open(x *exchange) (*files.File, error) {
	r := x.request
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return nil, errNotReading
	}
	return a.folder.Open(r, a.filePath(x))
}

// filePath returns the decoded path after strip_prefix and add_prefix. It ends in a slash only if the
// client's does, since relative links depend on that.
func (a static) filePath(x *exchange) []byte {
	edited, _ := splitTarget(x.prefixedTarget())
	path, err := appendNormalPath(x.scratch[:0], edited)
	x.scratch = path
	if err != nil {
		return []byte("/.") // hidden, and so missing
	}
	if !bytes.HasSuffix(x.path, []byte("/")) {
		path = bytes.TrimSuffix(path, []byte("/"))
	}
	return path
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
