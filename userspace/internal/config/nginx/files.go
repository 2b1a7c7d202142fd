package nginx

import (
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
	"github.com/cutwater/cutwater/userspace/internal/config/nginx/pcre"
)

// root returns $document_root, and the block that has it if it is an alias.
func (x *run) root() (root value, aliased *block) {
	holder := x.conf.nearest("root", "alias")
	if holder == nil {
		return text(x.absolute("html")), nil
	}
	d := last(slices.Concat(holder.own["root"], holder.own["alias"]))
	root = interpolate(d.Args[0], func(name string) value {
		if strings.HasSuffix(name, "_root") && !x.assigned[name] && x.tables[name] == nil {
			return value{{unknown: "$" + name}}
		}
		return x.variable(name)
	})
	if start, rest := root.start(); start != "" || len(rest) == 0 {
		root = join(text(x.absolute(start)), rest)
	}
	if d.Name == "alias" {
		return root, holder
	}
	if constant, isConstant := root.constant(); isConstant && constant != "/" {
		root = text(strings.TrimSuffix(constant, "/"))
	}
	return root, nil
}

// locate gives the route what leads from the request's path to its file, and returns the root for that. If
// the file's path is neither the request's nor a prefix edit away, it is returned too.
func (x *run) locate() (folder string, below value) {
	root, aliased := x.root()
	source := x.conf.directive
	if holder := x.conf.nearest("root", "alias"); holder != nil {
		source = last(slices.Concat(holder.own["root"], holder.own["alias"]))
	}
	folder, isConstant := root.constant()
	owner := x.place
	for owner != nil && owner.block != aliased {
		owner = owner.parent
	}
	whole := root
	switch {
	case aliased == nil && isConstant:
		x.changeTarget(source)
		return folder, nil
	case aliased == nil:
		whole = join(root, x.path)
	case owner == nil || owner.parent == nil || x.isRewritten && owner.pattern == nil:
		x.refuse(source, "nginx itself cannot use an alias here")
	case owner.modifier != "=" && owner.pattern == nil:
		tail := value{{placeholder: "1", pattern: pcre.Tail(owner.path)}}
		slash := owner.path[len(strings.TrimSuffix(owner.path, "/")):]
		if isConstant && (slash == "" || strings.HasSuffix(folder, "/")) && x.editPrefix(join(text(slash), tail)) {
			return filepath.Clean(folder), nil
		}
		whole = join(root, tail)
	}
	start, rest := whole.start()
	folder, name := path.Split(start)
	if folder == "" {
		x.refuse(source, "a root must start with a fixed folder in Cutwater")
	}
	return filepath.Clean(folder), join(text("/"+name), rest)
}

func (x *run) serveFiles() {
	files := new(outline.Map)
	folder, below := x.switchPage()
	isSwitchPage := below != nil
	if !isSwitchPage {
		folder, below = x.locate()
	}
	files.Set("root", folder)
	if below != nil {
		files.Set("path", x.template(x.conf.directive, below))
	}
	x.settleSymlinks(files)
	lastIndex := x.settleIndex(files)
	if x.conf.isOn("autoindex") {
		files.Set("browse", true)
	}
	x.settleTypes(files)
	switch tries, missing := last(x.conf.own["try_files"]), x.testOfMissingFile(); {
	case isSwitchPage:
	case tries != nil:
		x.tryFiles(files, tries)
	case missing != nil:
		x.whenMissing(files, missing)
	case lastIndex != nil && x.asksForFolder():
		files.Set("otherwise", x.nest(lastIndex, func(y *run) {
			y.path = y.expand(strings.Replace(last(lastIndex.Args), "$request_uri", "$uri", 1))
			y.reroute(lastIndex)
		}))
	}
	x.route.action.Set("files", simplest(files, "root"))
	if x.conf.word("etag", "on") == "off" {
		x.editResponse(outline.Of("remove", "ETag"))
	}
}

func (x *run) asksForFolder() bool {
	if x.place.modifier == "=" {
		return strings.HasSuffix(x.place.path, "/")
	}
	return x.test(conditions{{key: "path_regex", regex: "/$"}})
}

// settleIndex returns the directive if its last name is a path, to which a folder with no index leads.
func (x *run) settleIndex(files *outline.Map) (leadsOn *directive) {
	directives := x.conf.all("index")
	if directives == nil {
		directives = []*directive{{Args: []string{"index.html"}}}
	}
	var names outline.List
	for _, d := range directives {
		for _, written := range d.Args {
			if strings.HasPrefix(written, "/") {
				leadsOn = d
				continue
			}
			if name := x.constant(d, written); x.reroutesIndex(name) {
				names = append(names, outline.Of("name", name).Set("reroute", true))
			} else {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		files.Set("index", "none")
	} else if len(names) > 1 || names[0] != "index.html" {
		files.Set("index", names)
	}
	return leadsOn
}

// settleSymlinks refuses disable_symlinks, since even the value "inside" follows links that nginx would not.
func (x *run) settleSymlinks(action *outline.Map) {
	if x.conf.word("disable_symlinks", "off") != "off" {
		x.refuse(x.conf.one("disable_symlinks"), "Cutwater always follows a symbolic link that stays inside the root")
	}
	action.Set("symlinks", "any")
}

func (x *run) tryFiles(files *outline.Map, d *directive) {
	var paths []string
	for _, written := range d.Args[:len(d.Args)-1] {
		if tried := x.asTried(x.expand(written)); len(tried) > 0 {
			paths = append(paths, x.template(d, tried.mapText(escapePath)))
		}
	}
	if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, "/") }) {
		files.Set("index", "none").Delete("browse") // nginx then passes a folder over
	}
	if paths == nil {
		paths = []string{"/dev/null"} // the other usual way to say that no file will do
	}
	isUsual := slices.Equal(paths, []string{"{current_path}", "{current_path}/"})
	if !isUsual && !slices.Equal(paths, []string{"{current_path}"}) {
		files.Set("try", paths)
	}
	target := last(d.Args)
	isPlain := strings.HasPrefix(target, "/") && !strings.ContainsAny(target, "$?") && !strings.HasSuffix(target, "/")
	switch {
	case target == "=404":
	case isPlain && len(x.route.action.Entries) == 0 && files.Get("path") == nil && x.locationOf(target) == x.place && len(x.place.script) == 0 && !testsPath(x.server.script):
		files.Set("fallback", escapePath(target))
	default:
		files.Set("otherwise", x.otherwise(d))
	}
}

// asTried returns a path of try_files as the key try takes it, in which the rewrite has already happened.
func (x *run) asTried(tried value) value {
	if x.isRewritten && len(tried) >= len(x.path) && len(x.path) > 0 {
		if rest, found := strings.CutPrefix(tried.String(), x.path.String()); found && !strings.Contains(rest, "{") {
			return join(currentPath, text(rest))
		}
	}
	if start, _ := tried.start(); start != "" && start[0] != '/' {
		return join(text("/"), tried)
	}
	return tried
}

// otherwise returns the route for the last argument of try_files.
func (x *run) otherwise(d *directive) *route {
	return x.nest(d, func(y *run) {
		if written, isStatus := strings.CutPrefix(last(d.Args), "="); isStatus {
			status, _ := strconv.Atoi(written)
			y.answer(d, status)
		} else {
			y.redirectInternally(d, last(d.Args))
		}
	})
}

// testOfMissingFile returns the location's last step if that is `if (!-f $request_filename)`, or -e.
func (x *run) testOfMissingFile() *directive {
	if x.place == nil || x.place == x.top || x.conf != x.place.block || x.isStopped || x.handler() != nil || x.place.own["try_files"] != nil {
		return nil
	}
	d := last(x.place.script)
	if d == nil || d.Name != "if" || !isFileTest(d) || d.Args[0] != "!-f" && d.Args[0] != "!-e" || d.Args[1] != "$request_filename" {
		return nil
	}
	return d
}

func (x *run) whenMissing(files *outline.Map, test *directive) {
	if test.Args[0] == "!-f" {
		files.Set("index", "none").Delete("browse")
	}
	files.Set("otherwise", x.nest(test, func(y *run) {
		y.playIf(y.place.childFor(test))
		y.playThen(nil, (*run).serve)
	}))
}

// isLeftToAction reports whether the action itself makes the test of an if.
func (x *run) isLeftToAction(d *directive) bool {
	if !isFileTest(d) || x.place == nil {
		return false
	}
	pass := x.handler()
	isScript := d.Args[1] == "$request_filename" || strings.HasSuffix(d.Args[1], "_root$fastcgi_script_name")
	answers404 := len(d.Block) == 1 && d.Block[0].Name == "return" && slices.Equal(d.Block[0].Args, []string{strconv.Itoa(http.StatusNotFound)})
	return d == x.testOfMissingFile() || pass != nil && pass.Name == "fastcgi_pass" && isScript && answers404 && (d.Args[0] == "!-f" || d.Args[0] == "!-e")
}

// ownTypes returns the types that apply, less those of the standard list, which Cutwater has its own of.
func (x *run) ownTypes() (types *outline.Map, hasStandard bool) {
	types = new(outline.Map)
	for _, d := range x.conf.all("types") {
		if filepath.Base(d.File) == "mime.types" {
			hasStandard = true
			continue
		}
		for _, kind := range d.Block {
			for _, extension := range kind.Args {
				types.Set(strings.ToLower(extension), kind.Name)
			}
		}
	}
	return types, hasStandard || x.conf.all("types") == nil
}

func (x *run) defaultType() string {
	if x.isWhole {
		return x.conf.word("default_type", "text/plain")
	}
	return x.conf.word("default_type", "application/octet-stream")
}

func (x *run) settleTypes(files *outline.Map) {
	types, hasStandard := x.ownTypes()
	if !hasStandard && len(types.Entries) == 0 {
		x.editResponse(outline.Of("statuses", 200).Set("set", outline.Of("Content-Type", text(x.defaultType()).String())))
		return
	}
	if kind := x.defaultType(); kind != "application/octet-stream" && kind != "" {
		types.Set("*", kind)
	}
	if len(types.Entries) > 0 {
		files.Set("types", types)
	}
}

// typeOfAnswer returns the type of return's text, which nginx picks as it would for a file.
func (x *run) typeOfAnswer() string {
	if x.place != nil && path.Ext(x.place.path) != "" && x.place.pattern == nil {
		for _, d := range slices.Backward(x.conf.all("types")) {
			for _, kind := range d.Block {
				if slices.Contains(kind.Args, path.Ext(x.place.path)[1:]) {
					return kind.Name
				}
			}
		}
	}
	return x.conf.word("default_type", "text/plain")
}
