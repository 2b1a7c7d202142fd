package config

import (
	"fmt"

	"github.com/cutwater/cutwater/userspace/internal/config/schema"
)

// ErrorPage answers in place of some of Cutwater's own error replies: exactly one of File and Route is set.
type ErrorPage struct {
	Statuses  []Range // at least one, within 400-599, or from 300 with Intercept
	File      File
	Route     *Route // nested
	Status    int    // to send: KeepStatus, OwnStatus or a number
	Intercept bool   // it also answers in place of upstreams' replies
}

// What an error page does with the status.
const (
	KeepStatus = 0  // the error's
	OwnStatus  = -1 // whatever the route answers
)

func (d *decoder) decodeErrorPages(n *node, own scope) (pages []ErrorPage) {
	if n == nil {
		return nil
	}
	const firstRedirect, firstError, lastError = 300, 400, 599
	if own.inPage {
		d.warn(n.position, "errors: has no effect here, because an error in an error page's route is answered plainly")
		return nil
	}
	around := *own.parent
	around.settings.Errors, around.inPage, own.parent = nil, true, &around
	for _, item := range n.list() {
		s := item.sectionOr("file")
		file, route, statuses, status := s.get("file"), s.get("route"), s.get("statuses"), s.get("status")
		page := ErrorPage{File: decodeFile(file), Route: d.decodeNested(route, own), Statuses: []Range{{firstError, lastError}}}
		read(status, &page.Status, parsePageStatus)
		read(s.get("intercept"), &page.Intercept, parseBool)
		if statuses != nil && page.Intercept {
			page.Statuses = parseList(statuses, rangeWithin(firstRedirect, lastError))
		} else if statuses != nil {
			page.Statuses = parseList(statuses, rangeWithin(firstError, lastError))
		}
		switch {
		case file == nil && route == nil:
			s.lacks(`"file" or "route"`)
		case file != nil && route != nil:
			route.fail(`this page already has "file"`)
		case route != nil && statuses == nil:
			route.fail(`needs "statuses", or it would also answer the clients that a guard has refused`)
		case route == nil && page.Status == OwnStatus:
			status.fail(`a file has no status of its own; write a number`)
		}
		s.finish()
		pages = append(pages, page)
	}
	return pages
}

func parsePageStatus(text string) (int, error) {
	switch text {
	case "keep":
		return KeepStatus, nil
	case "own":
		return OwnStatus, nil
	}
	status, err := between(200, 599)(text)
	if err != nil || isBodiless(status) {
		return 0, expecting(fmt.Errorf("%s is not keep, own, or a status from 200 to 599 that has a body", quote(text)),
			append(scalarsOf(between(200, 599)), schema.Enum("keep", "own"))...)
	}
	return status, nil
}
