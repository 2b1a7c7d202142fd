package nginx

import (
	"regexp"
	"slices"
	"strings"
)

// This file has what follows from a request's being routed again. nginx keeps its variables then, and
// Cutwater works them out anew. nginx runs the server's script again unless a rewrite was the cause, and a
// route cannot tell the causes apart.

func isReroute(d *directive) bool {
	return d.Name == "rewrite" && len(d.Args) > 1 && !isRedirect(d) && last(d.Args) != "break"
}

// reroutesIndex reports whether it may matter that nginx routes again once index has added the name.
func (x *run) reroutesIndex(name string) bool {
	mayLeave := x.place.modifier == "=" || x.place.modifier == "@" || x.place.pattern != nil || strings.Contains(name, "/")
	if mayLeave || testsPath(x.server.script) || testsPath(x.place.script) {
		return true
	}
	prefix := x.place.prefix
	if x.isRewritten || x.conf.own["try_files"] != nil {
		prefix = "/"
	}
	return x.top.contains(func(l *location) bool { return l != x.place && l.mayTakeIndex(prefix, name) })
}

// mayTakeIndex reports whether the location may take a file of that name, and not its folder with the prefix.
func (l *location) mayTakeIndex(prefix, name string) bool {
	if l.pattern != nil {
		return !l.pattern.Excludes(prefix) && l.pattern.MayNotice(name)
	}
	file := l.path[strings.LastIndex(l.path, "/")+1:]
	return file == name || l.modifier != "=" && file != "" && strings.HasPrefix(name, file)
}

// singlesOut reports whether the location is meant for files of that name.
func (l *location) singlesOut(name string) bool {
	if l.pattern == nil {
		return strings.HasSuffix(l.path, "/"+name)
	}
	folder := l.prefix[:strings.LastIndex(l.prefix, "/")+1]
	return l.pattern.Matches(folder+name) && !l.pattern.Matches(folder+"x")
}

// scriptRoutes returns the routes of the server's own script.
func (s *site) scriptRoutes() (routes []*route) {
	own := s.start(s.server, nil).routesFor(func(*run) {})
	// nginx looks a map up once, so a second run of the script would see the old value.
	canRepeat := !slices.ContainsFunc(variablesIn(s.server.script), func(name string) bool {
		return s.tables[name] != nil && s.dependsOn(name, isOfTarget, map[string]bool{})
	})
	onlyOnce := len(s.rewrites) > 0 || len(s.reroutes) > 0 && !canRepeat
	mayDiffer := false // from this route on, a second pass could turn out otherwise
	for _, r := range own {
		readsTarget := r.when.readsTarget()
		mayDiffer = mayDiffer || r.action.Get("reroute") != nil || readsTarget && onlyOnce
		if readsTarget && onlyOnce && r.action.Get("respond") != nil && len(s.reroutes) > len(s.rewrites) {
			s.report(s.server.directive, "this server's own refusals are not tested again on the paths that try_files or error_page lead to; make them locations")
		}
		switch {
		case !mayDiffer:
		case readsTarget && canRepeat && r.action.Get("respond") != nil && testsPath(s.server.script):
			r.when = append(r.when, not(slices.Concat(conditions{{key: "rerouted", flag: true}}, not(s.endsInIndex())))...)
		default:
			r.when = append(r.when, condition{key: "rerouted"})
		}
		routes = append(routes, r)
	}
	return routes
}

func (s *site) endsInIndex() conditions {
	var names []string
	for _, name := range s.indexes {
		names = append(names, regexp.QuoteMeta(strings.TrimPrefix(name, "/")))
	}
	return conditions{{key: "path_regex", regex: "/(?:" + strings.Join(names, "|") + ")$"}}
}

// mayBeCarriedOver reports whether, on a second pass, nginx may have a value from the first that differs
// from what would be worked out now.
func (x *run) mayBeCarriedOver(name string) bool {
	isTable, isServers := x.tables[name] != nil, sets(x.server.script, name)
	if x.place == nil || !isTable && !isServers {
		return false
	}
	elsewhere := func(test func(script []*directive) bool) bool {
		return x.top.contains(func(l *location) bool { return l != x.place && test(l.script) })
	}
	reads := func(script []*directive) bool {
		return slices.ContainsFunc(variablesIn(script), func(read string) bool {
			return x.dependsOn(read, func(other string) bool { return other == name }, map[string]bool{})
		})
	}
	// A plain set in the server's script starts afresh whenever that script runs again.
	isReset := slices.ContainsFunc(x.server.script, func(d *directive) bool { return isSet(d) && variableName(d.Args[0]) == name })
	targets := x.reroutes
	if isReset {
		targets = x.rewrites
	}
	byIndex := !isReset && slices.ContainsFunc(x.indexes, func(index string) bool { return x.place.mayTakeIndex("/", index) })
	if !byIndex && !x.leadsTo(targets, x.place) && (x.place.modifier != "@" || len(targets) == 0) {
		return false
	}
	changes := isOfPath
	if len(targets) > len(x.rewrites) || strings.Contains(strings.Join(targets, ""), "?") {
		changes = isOfTarget
	}
	if isTable {
		return x.dependsOn(name, changes, map[string]bool{}) && (reads(x.server.script) || elsewhere(reads))
	}
	return x.dependsOn(name, changes, map[string]bool{}) || elsewhere(func(script []*directive) bool {
		rewrites := false
		walk(script, func(d *directive) { rewrites = rewrites || isReroute(d) })
		return rewrites && sets(script, name)
	})
}

// dependsOn reports whether the variable is one of the sources, or a map or the server's script makes it from one.
func (s *site) dependsOn(name string, isSource func(string) bool, seen map[string]bool) bool {
	if isSource(name) || seen[name] {
		return isSource(name)
	}
	seen[name] = true
	var makers []*directive
	if table := s.tables[name]; table != nil {
		makers = append(makers, table)
	}
	for i, d := range s.server.script {
		if sets(s.server.script[i:i+1], name) {
			makers = append(makers, d)
		}
	}
	return slices.ContainsFunc(variablesIn(makers), func(other string) bool { return s.dependsOn(other, isSource, seen) })
}

func variablesIn(directives []*directive) (names []string) {
	walk(directives, func(d *directive) {
		for _, written := range variablePattern.FindAllString(strings.Join(d.Args, " "), -1) {
			names = append(names, variableName(written))
		}
	})
	return names
}

// testsPath reports whether a script tests the path or stores it, other than to find that a file is missing.
func testsPath(script []*directive) bool {
	return slices.ContainsFunc(script, func(d *directive) bool {
		if d.Name != "if" && !isSet(d) || isFileTest(d) && strings.HasPrefix(d.Args[0], "!") {
			return false
		}
		return slices.ContainsFunc(variablesIn([]*directive{{Args: d.Args}}), isOfPath) || testsPath(d.Block)
	})
}

func isOfPath(name string) bool {
	return slices.Contains([]string{"uri", "document_uri", "request_filename", "fastcgi_script_name"}, name)
}

func isOfTarget(name string) bool {
	return isOfPath(name) || name == "args" || name == "query_string" || strings.HasPrefix(name, "is_args") || strings.HasPrefix(name, "arg_")
}
