package web

import (
	"bytes"
	"errors"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
)

// php is the action that runs a folder's scripts, and serves its other files.
type php struct {
	*config.PHP
	folder    *files.Folder // hides PHP source from Open
	server    *proxy
	addPrefix []byte // decoded
	otherwise *route // may be nil
}

func (c *compiler) php(source *config.Route) (action, error) {
	a := &php{PHP: source.PHP, folder: c.folder(&source.PHP.FileTree, nil), server: c.proxyTo(source.PHP.Server, &source.Settings)}
	a.server.params = (*exchange).scriptParams
	var err error
	a.addPrefix, err = appendNormalPath(nil, []byte(source.AddPrefix))
	if err == nil && a.Otherwise != nil {
		a.otherwise, err = c.nested(a.Otherwise)
	}
	return a, err
}

func (a *php) serve(x *exchange) {
	path := x.resetCGI().join(static{}.filePath(x))
	// mount is what strip_prefix has taken off.
	mount := bytes.TrimSuffix(x.path, a.withoutAddedPrefix(path))
	err := a.servePath(x, mount, path)
	if errors.Is(err, files.ErrMissing) && a.Fallback != "" {
		err = a.serveFile(x, mount, x.cgi.joinText(nil, a.Fallback))
	}
	switch {
	case err == nil:
	case errors.Is(err, files.ErrNeedsSlash):
		static{}.redirectToFolder(x)
	case errors.Is(err, files.ErrMissing) && a.otherwise != nil:
		x.divert(a.otherwise)
	default:
		static{}.failFile(x, err)
	}
}

// servePath answers the request unless it fails, as do the methods below.
func (a *php) servePath(x *exchange, mount, path []byte) error {
	// Each segment that is named like a script is asked about, so php-fpm never gets a path to search in.
	for end := 1; end <= len(path); end++ {
		if end < len(path) && path[end] != '/' || !config.IsScript(path[:end]) {
			continue
		}
		kind, err := a.folder.Stat(x.request, path[:end])
		if err != nil {
			return err
		}
		if kind == files.Regular {
			a.run(x, mount, path[:end], path[end:])
			return nil
		}
	}
	kind, err := a.folder.Stat(x.request, path)
	switch {
	case err != nil:
		return err
	case kind == files.Directory:
		return a.serveIndex(x, mount, path)
	}
	return a.send(x, path)
}

func (a *php) serveIndex(x *exchange, mount, folder []byte) error {
	bare, hasSlash := bytes.CutSuffix(folder, []byte("/"))
	for _, name := range a.Index {
		path := x.cgi.joinText(bare, "/", name)
		err := a.findFile(x, path)
		switch {
		case errors.Is(err, files.ErrMissing):
		case err != nil:
			return err
		case !hasSlash:
			return files.ErrNeedsSlash
		default:
			return a.serveFound(x, mount, path)
		}
	}
	return files.ErrMissing
}

func (a *php) findFile(x *exchange, path []byte) error {
	kind, err := a.folder.Stat(x.request, path)
	if err == nil && kind != files.Regular {
		return files.ErrMissing
	}
	return err
}

func (a *php) serveFile(x *exchange, mount, path []byte) error {
	if err := a.findFile(x, path); err != nil {
		return err
	}
	return a.serveFound(x, mount, path)
}

// serveFound serves a regular file that the request does not name.
func (a *php) serveFound(x *exchange, mount, path []byte) error {
	if config.IsScript(path) {
		a.run(x, mount, path, nil)
	} else if x.admitPath(a.urlPath(x, mount, path)) {
		return a.send(x, path)
	}
	return nil
}

// send opens the file before it looks at the method, so that a 405 does not tell of hidden source.
func (a *php) send(x *exchange, path []byte) error {
	file, err := a.folder.Open(x.request, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if method := x.request.Method; method != http.MethodGet && method != http.MethodHead {
		return errNotReading
	}
	static{}.sendFile(x, file)
	return nil
}

func (a *php) run(x *exchange, mount, script, pathInfo []byte) {
	name := a.urlPath(x, mount, script)
	// A script that is itself the added prefix has no path of its own.
	if len(name) > 0 && !x.admitScript(name) {
		return
	}
	// To a front controller, "/index.php/admin" is "/admin".
	if len(pathInfo) > 0 && string(script) == a.Fallback && !x.admitPath(x.cgi.join(mount, pathInfo)) {
		return
	}
	a.describeScript(x, script, name, pathInfo)
	a.server.forward(x)
}

// urlPath returns the decoded path by which a client would ask this route for a file.
func (a *php) urlPath(x *exchange, mount, file []byte) []byte {
	return x.cgi.join(mount, a.withoutAddedPrefix(file))
}

func (a *php) withoutAddedPrefix(path []byte) []byte {
	if rest, found := bytes.CutPrefix(path, a.addPrefix); found && (len(rest) == 0 || rest[0] == '/') {
		return rest
	}
	return path
}
