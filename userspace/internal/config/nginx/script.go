package nginx

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// routesFor returns the routes of the script of x.conf, with then for the requests that it leaves unanswered.
//
// A leading step that either answers or changes nothing is explored alone. Ten such steps give ten routes,
// and not one for each combination.
func (x *run) routesFor(then func(*run)) (routes []*route) {
	var settings []*directive
	script := x.conf.script
	for ; len(script) > 0; script = script[1:] {
		step := script[0]
		if isSet(step) && variableName(step.Args[0]) != "args" {
			settings = append(settings, step)
			continue
		}
		if !x.onlyAnswers(step) {
			break
		}
		routes = append(routes, x.explore(step, func(y *run) {
			y.play(append(slices.Clip(settings), step))
			if y.mustReroute && !y.isDone() {
				y.reroute(step)
			}
		})...)
		if len(routes) > 0 && len(last(routes).when) == 0 {
			return routes
		}
	}
	return append(routes, x.explore(x.conf.directive, func(y *run) { y.playThen(append(slices.Clip(settings), script...), then) })...)
}

func (x *run) onlyAnswers(d *directive) bool {
	switch d.Name {
	case "return":
		return true
	case "rewrite":
		return len(d.Args) > 1 && (isRedirect(d) || last(d.Args) == "last")
	case "if":
		answers := slices.ContainsFunc(d.Block, func(inner *directive) bool { return inner.Name == "return" && x.onlyAnswers(inner) })
		return !x.isLeftToAction(d) && (answers || len(d.Block) > 0 && !slices.ContainsFunc(d.Block, func(inner *directive) bool { return !x.onlyAnswers(inner) })) &&
			!slices.ContainsFunc(d.Block, func(inner *directive) bool {
				return inner.Name == "break" || inner.Name == "rewrite" && last(inner.Args) == "break"
			})
	}
	return false
}

func (x *run) playThen(script []*directive, then func(*run)) {
	x.play(script)
	switch {
	case x.isDone():
	case x.mustReroute || x.place == nil && (x.isRewritten || !x.query.is("current_query")):
		x.reroute(x.conf.directive)
	default:
		then(x)
	}
}

// play runs the rewrite module's directives.
func (x *run) play(script []*directive) {
	holder := x.conf
	for _, d := range script {
		if x.isStopped || x.isDone() {
			return
		}
		switch d.Name {
		case "set", "set_escape_uri":
			if name := variableName(d.Args[0]); name == "args" {
				x.query = x.expand(d.Args[1])
			} else {
				x.variables[name] = x.expand(d.Args[1])
			}
		case "break":
			x.isStopped, x.mustReroute = true, false
		case "return":
			x.playReturn(d)
		case "rewrite":
			x.playRewrite(d)
		case "if":
			if !x.isLeftToAction(d) && (x.holds(d) || x.refusesAsWritten(d)) {
				x.playIf(holder.childFor(d))
			}
		}
	}
}

func (x *run) playIf(branch *block) {
	x.conf = branch
	if branch.isBroken {
		x.failure = branch.directive
	}
	x.play(branch.script)
}

var redirectStatuses = []int{301, 302, 303, 307, 308}

func isAbsolute(target string) bool {
	return strings.HasPrefix(target, "http://") || strings.HasPrefix(target, "https://") || strings.HasPrefix(target, "$scheme")
}

func isRedirect(rewrite *directive) bool {
	return isAbsolute(rewrite.Args[1]) || last(rewrite.Args) == "redirect" || last(rewrite.Args) == "permanent"
}

func (x *run) playRewrite(d *directive) {
	pattern, err := x.pattern(d.Args[0], false)
	if err != nil {
		x.refuse(d, "%v", err)
		return
	}
	if !x.matches(d, x.path, pattern) {
		return
	}
	written, dropsQuery := strings.CutSuffix(d.Args[1], "?")
	path, query, hasQuery := strings.Cut(written, "?")
	if isRedirect(d) {
		target := x.expand(written)
		switch {
		case dropsQuery:
		case !hasQuery:
			target = join(target, x.variable("is_args$args"))
		case len(x.variable("is_args")) > 0:
			target = join(target, text("&"), x.query)
		}
		status := http.StatusFound
		if last(d.Args) == "permanent" {
			status = http.StatusMovedPermanently
		}
		x.redirect(d, status, target)
		return
	}
	newPath, newQuery := x.expand(path), x.expand(query)
	switch {
	case dropsQuery:
		x.query = newQuery
	case hasQuery && len(x.query) > 0:
		x.query = join(newQuery, text("&"), x.query)
	case hasQuery:
		x.query = newQuery
	}
	x.path, x.isRewritten = newPath, true
	x.mustReroute, x.isStopped = last(d.Args) != "break", len(d.Args) > 2
	x.route.source, x.route.comment = d, x.where(d)
}

func (x *run) playReturn(d *directive) {
	if isAbsolute(d.Args[0]) {
		x.redirect(d, http.StatusFound, x.expand(d.Args[0]))
		return
	}
	status, err := strconv.Atoi(d.Args[0])
	switch {
	case err != nil:
		x.refuse(d, "%.80q is not a status", d.Args[0])
	case len(d.Args) == 1:
		x.answer(d, status)
	case slices.Contains(redirectStatuses, status):
		x.redirect(d, status, x.expand(d.Args[1]))
	default:
		x.answerWith(d, status, x.expand(d.Args[1]))
	}
}

// answer ends the request with a status alone, which error_page may take up.
func (x *run) answer(d *directive, status int) {
	const noReply = 444
	if status == noReply {
		x.route.action.Set("respond", "close")
		x.route.ignored = append(slices.Clip(upstreamSettings), "response_headers", additions, "compress")
		x.settleBasics()
		return
	}
	page, found := x.errorPageFor(status)
	if found && page.status == "own" && strings.HasPrefix(page.target, "@") {
		x.inError = !x.conf.isOn("recursive_error_pages")
		x.enterNamed(page.directive, page.target)
		return
	}
	respond := outline.Of("status", status)
	if found {
		respond.Set("page", true)
		x.settleErrors(status)
	}
	x.route.action.Set("respond", respond)
	x.settle()
}

func (x *run) answerWith(d *directive, status int, body value) {
	if len(body) == 0 && status >= http.StatusBadRequest {
		x.answer(d, status)
		return
	}
	respond := outline.Of("status", status)
	switch constant, isConstant := body.constant(); {
	case len(body) == 0 || status == http.StatusNoContent || status == http.StatusNotModified:
	case isConstant:
		respond.Set("body", constant)
	default:
		respond.Set("template", x.template(d, body))
	}
	x.route.action.Set("respond", respond)
	if kind := x.typeOfAnswer(); kind != "text/plain" {
		x.editResponse(outline.Of("set", outline.Of("Content-Type", text(kind).String())))
	}
	x.settle()
}

func (x *run) redirect(d *directive, status int, target value) {
	if start, _ := target.start(); strings.HasPrefix(start, "/") && x.conf.isOn("server_name_in_redirect") {
		target = join(placeholder("scheme"), text("://"+x.firstName()+":"), placeholder("port"), target)
	}
	to := strings.ReplaceAll(x.template(d, target), " ", "%20")
	x.route.action.Set("redirect", outline.Of("to", to).Set("status", status))
	x.settle()
}

// target returns the path and the query as the value of rewrite.
func (x *run) target(d *directive) string {
	path := x.path.mapText(escapePath)
	if x.query.is("current_query") {
		return x.template(d, path)
	}
	return x.template(d, join(path, text("?"), x.query.mapText(func(s string) string { return strings.ReplaceAll(s, " ", "%20") })))
}

func (x *run) reroute(d *directive) {
	x.route.action.Set("rewrite", x.target(d)).Set("reroute", true)
	x.route.ignored = append(slices.Clip(upstreamSettings), "max_body", "compress", "access_log", "response_headers", additions)
}

// redirectInternally goes where the last argument of try_files, index or error_page leads.
func (x *run) redirectInternally(d *directive, written string) {
	if strings.HasPrefix(written, "@") {
		x.enterNamed(d, written)
		return
	}
	x.setTarget(x.expand(written))
	x.reroute(d)
}

// setTarget replaces both the path and the query.
func (x *run) setTarget(target value) {
	path, query, hasQuery := target.cut("?")
	switch end := last(target).placeholder; {
	case hasQuery:
	case end == "?current_query":
		path, query = path[:len(path)-1], currentQuery
	case end == "uri":
		query = currentQuery // the placeholder brings the query, if there is one
	}
	x.path, x.query = path, query
}

func (x *run) enterNamed(d *directive, name string) {
	place := x.named[name]
	x.nesting++
	if place == nil || x.nesting > maxNesting {
		x.refuse(d, "%.80s is missing, or leads through more than %d named locations", name, maxNesting)
		return
	}
	x.place, x.conf, x.isStopped, x.mustReroute = place, place.block, false, false
	x.route.source, x.route.comment = place.directive, x.where(place.directive)
	if place.isBroken {
		x.failure = place.directive
	}
	x.playLocation()
}
