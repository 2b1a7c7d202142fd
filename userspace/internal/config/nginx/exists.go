package nginx

import (
	"path"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

var fileKinds = map[string]string{"-f": "file", "-d": "folder", "-e": "any"}

// passesFileTest reports whether a condition such as `!-f $request_filename` is true.
func (x *run) passesFileTest(d *directive) bool {
	operator, negated := strings.CutPrefix(d.Args[0], "!")
	tested := interpolate(d.Args[1], func(name string) value {
		if name == "request_filename" {
			return x.requestFilename()
		}
		return x.variable(name)
	})
	root, name, ok := splitTested(x.settled(tested))
	switch {
	case fileKinds[operator] == "":
		x.refuse(d, "Cutwater tests files only as -f, -d and -e do")
	case !ok:
		x.refuse(d, "Cutwater can test only for a fixed absolute path, or for the request's own path below a fixed folder")
	default:
		x.testedFile = true
		return x.test(is("exists", root, name, fileKinds[operator])) != negated
	}
	return false
}

func (x *run) requestFilename() value {
	root, aliased := x.root()
	if aliased == nil {
		return join(root, x.path)
	}
	owner := x.place
	for owner != nil && owner.block != aliased {
		owner = owner.parent
	}
	if owner != nil && (owner.modifier == "=" || owner.pattern != nil) {
		return root
	}
	if folder, isConstant := root.constant(); isConstant && owner != nil && !x.isRewritten && strings.HasSuffix(folder, owner.path) {
		return join(text(strings.TrimSuffix(folder, owner.path)), x.path)
	}
	return value{{unknown: "$request_filename"}}
}

// splitTested returns the root and the path for the key "exists". The request's own path is empty.
func splitTested(v value) (root, name string, ok bool) {
	start, rest := v.start()
	switch {
	case !path.IsAbs(start):
		return "", "", false
	case len(rest) == 0:
		root, name = path.Split(start)
		return path.Clean(root), "/" + name, true
	case rest.tail() != nil:
		root, ok = strings.CutSuffix(start, rest.tail().Before)
		return path.Clean("/" + root), "", ok
	}
	return path.Clean(start), "", rest.is("current_path")
}

// switchPage returns the one file that a named location serves for an error that follows a file test. It
// is written as "path", since with rewrite or try the refusal that the page explains would refuse the page too.
func (x *run) switchPage() (folder string, page value) {
	if !x.inError || !x.testedFile {
		return "", nil
	}
	page = x.path
	if tries := last(x.conf.own["try_files"]); tries != nil {
		if len(tries.Args) != 2 || !strings.HasPrefix(tries.Args[1], "=") {
			return "", nil
		}
		page = x.expand(tries.Args[0])
	}
	root, aliased := x.root()
	folder, isFixed := root.constant()
	if name, isConstant := page.constant(); aliased != nil || !isFixed || !isConstant || !isPossiblePath(name) {
		return "", nil
	}
	return folder, page.mapText(escapePath)
}

func spellExists(root, name, kind string) any {
	keys := outline.Of("root", root)
	if name != "" {
		keys.Set("path", spellPath(name))
	}
	if kind != "any" {
		keys.Set("kind", kind)
	}
	return simplest(keys, "root")
}
