package web

import (
	"bytes"
	"errors"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/files"
)

// A lookup is what came of one place where the files action looked. Its paths are decoded.
type lookup struct {
	file  *files.File // nil unless err is
	err   error
	path  []byte // below the root
	asked []byte // the path that a client would ask for it by
}

func (l lookup) missing() bool { return errors.Is(l.err, files.ErrMissing) }

func (l lookup) rerouted() bool {
	_, is := errors.AsType[*files.Rerouted](l.err)
	return is
}

func (l lookup) close() {
	if l.file != nil {
		l.file.Close()
	}
}

var (
	slash  = []byte("/")
	noFile = lookup{err: files.ErrMissing}
)

// search looks where try or path says, or else at the request's path.
func (a static) search(x *exchange) lookup {
	if a.source.Path != nil {
		return a.atPath(x)
	}
	if a.source.Try == nil {
		return a.open(x, a.filePath(x), x.path)
	}
	for _, template := range a.source.Try {
		if found := a.try(x, template); !found.missing() {
			return found
		}
	}
	return noFile
}

func (a static) open(x *exchange, path, asked []byte) lookup {
	file, err := a.folder.Open(x.request, path)
	return lookup{file, err, path, asked}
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
	if !bytes.HasSuffix(x.path, slash) {
		path = bytes.TrimSuffix(path, slash)
	}
	return path
}

// atPath serves a file whatever the request's path ends in, and a folder only if that is a slash.
func (a static) atPath(x *exchange) lookup {
	path, ok := x.expandPath(a.source.Path)
	if !ok {
		return noFile
	}
	askedForFolder := bytes.HasSuffix(x.path, slash)
	if !askedForFolder {
		path = bytes.TrimSuffix(path, slash)
	}
	found := a.open(x, path, x.path)
	if askedForFolder && errors.Is(found.err, files.ErrNeedsSlash) {
		return a.open(x, x.concat(path, slash), x.path)
	}
	return found
}

// try goes by the template's own last character, so no request can turn a file's entry into a folder's.
func (a static) try(x *exchange, template config.Template) lookup {
	path, asked, ok := x.locate(template)
	last := template[len(template)-1]
	wantsFolder := last.Placeholder == config.Literal && strings.HasSuffix(last.Text, "/")
	if !ok || wantsFolder != bytes.HasSuffix(asked, slash) {
		return noFile
	}
	found := a.open(x, path, asked)
	if errors.Is(found.err, files.ErrNeedsSlash) {
		return noFile
	}
	// A folder that is named after the request's path needs the slash there, for its relative links.
	if wantsFolder && !found.missing() && !bytes.HasSuffix(x.path, slash) && bytes.HasSuffix(asked[:len(asked)-1], x.path) {
		found.close()
		return lookup{err: files.ErrNeedsSlash}
	}
	return found
}

func (a static) fallBack(x *exchange) lookup {
	path, asked, ok := x.locate(a.source.Fallback)
	if !ok || bytes.HasSuffix(asked, slash) {
		return noFile
	}
	file, err := a.folder.OpenFallback(x.request, path)
	if errors.Is(err, files.ErrNeedsSlash) {
		return noFile
	}
	return lookup{file, err, path, asked}
}

// locate applies strip_prefix and add_prefix to a URL path from the configuration. One that lacks the
// prefix to be stripped is taken as lying below it, which is also where its guards are looked for.
func (x *exchange) locate(template config.Template) (path, asked []byte, ok bool) {
	asked, ok = x.expandPath(template)
	if !ok {
		return nil, nil, false
	}
	prefix := x.strippedPrefix()
	path, prefixed := bytes.CutPrefix(asked, prefix)
	if !prefixed || len(path) > 0 && path[0] != '/' {
		path, asked = asked, x.concat(prefix, asked)
	}
	if x.route.AddPrefix == "" {
		return path, asked, true
	}
	added, ok := x.decodePath([]byte(x.route.AddPrefix))
	return x.concat(added, path), asked, ok
}

// strippedPrefix returns the start of the decoded path that strip_prefix removes.
func (x *exchange) strippedPrefix() []byte {
	if !x.route.StripPrefix {
		return nil
	}
	segments := x.route.conditions.Segments(&x.subject)
	for i, c := range x.path {
		if c != '/' {
			continue
		}
		if segments == 0 {
			return x.path[:i]
		}
		segments--
	}
	return x.path
}

// expandPath returns the decoded path that a template gives. It fails for one that no request may have.
func (x *exchange) expandPath(template config.Template) ([]byte, bool) {
	escaped, _ := splitTarget(x.expandURL(template))
	return x.decodePath(x.concat(slash, x.request.Header.Keep(escaped)))
}

func (x *exchange) decodePath(escaped []byte) ([]byte, bool) {
	path, err := appendNormalPath(x.scratch[:0], escaped)
	x.scratch = path
	return x.request.Header.Keep(path), err == nil
}

// concat returns a and b as one, for as long as the request lasts. Neither may lie in x.scratch.
func (x *exchange) concat(a, b []byte) []byte {
	x.scratch = append(append(x.scratch[:0], a...), b...)
	return x.request.Header.Keep(x.scratch)
}
