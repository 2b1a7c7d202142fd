package nginx

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cutwater/cutwater/userspace/internal/config/nginx/outline"
)

// An errorPage is an error_page directive.
type errorPage struct {
	*directive
	statuses []int
	status   any // "keep", "own" or a number
	target   string
}

// errorPages returns those that apply, each with the statuses that no earlier one has.
func (x *run) errorPages() (pages []errorPage) {
	if x.inError {
		return nil
	}
	var taken []int
	for _, d := range x.conf.all("error_page") {
		page := errorPage{directive: d, status: "keep", target: last(d.Args)}
		for _, argument := range d.Args[:len(d.Args)-1] {
			written, replaces := strings.CutPrefix(argument, "=")
			switch status, _ := strconv.Atoi(written); {
			case replaces && status == 0:
				page.status = "own"
			case replaces:
				page.status = status
			case status >= 494 && status <= 499:
				x.report(d, "Cutwater ends such a connection before it has a route, so there is no page for %d", status)
			case !slices.Contains(taken, status):
				taken, page.statuses = append(taken, status), append(page.statuses, status)
			}
		}
		pages = append(pages, page)
	}
	return pages
}

func (x *run) errorPageFor(status int) (errorPage, bool) {
	for _, page := range x.errorPages() {
		if slices.Contains(page.statuses, status) {
			return page, true
		}
	}
	return errorPage{}, false
}

func (p errorPage) redirects() bool {
	return isAbsolute(p.target)
}

// settleErrors gives the route its error pages: all of them, or only that for one status.
func (x *run) settleErrors(only int) {
	intercepts := x.upstream != "" && x.conf.isOn(x.upstream+"_intercept_errors")
	var pages outline.List
	for _, page := range x.errorPages() {
		var statuses outline.List
		for _, status := range page.statuses {
			if status == only || only == 0 && (intercepts || slices.Contains(ownErrors, status)) {
				statuses = append(statuses, status)
			}
		}
		if len(statuses) == 0 {
			continue
		}
		keys := outline.Of("statuses", outline.OneOrAll(statuses))
		if page.redirects() {
			keys.Set("status", "own")
		} else if page.status != "keep" {
			keys.Set("status", page.status)
		}
		if intercepts {
			keys.Set("intercept", true)
		}
		pages = append(pages, keys.Set("route", x.nest(page.directive, func(y *run) {
			y.inError = true
			y.showError(page)
		})))
	}
	if len(pages) > 0 {
		x.route.settings.Set("errors", pages)
	}
}

// ownErrors are the statuses that Cutwater itself may answer with.
var ownErrors = []int{400, 401, 403, 404, 405, 408, 412, 413, 416, 429, 431, 500, 501, 502, 503, 504}

func (x *run) showError(page errorPage) {
	if !page.redirects() {
		x.redirectInternally(page.directive, page.target)
		return
	}
	status, _ := page.status.(int)
	if !slices.Contains(redirectStatuses, status) {
		status = http.StatusFound
	}
	x.redirect(page.directive, status, x.expand(page.target))
}
