package web

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

func hasInternal(routes []config.Route) bool {
	for i := range routes {
		if routes[i].Internal || hasInternal(routes[i].Routes) {
			return true
		}
	}
	return false
}

func (x *exchange) admitToInternal(r *route) bool {
	if r.Internal && !x.accelerated {
		x.fail(http.StatusNotFound, "")
		return false
	}
	return true
}

// steersAcceleration finds the fields with which a client could choose the file: an application may echo
// X-Accel-Redirect, and Rack builds it from X-Accel-Mapping.
func steersAcceleration(field message.Field) bool {
	return slices.ContainsFunc([]string{"X-Accel-", "X-Sendfile"}, func(family string) bool {
		return len(field.Name) >= len(family) && isSpelling(field.Name[:len(family)], family)
	})
}

// accelerate reports whether the reply has X-Accel-Redirect. It has then closed it, and answered the request.
func (x *exchange) accelerate(reply message.Reply) bool {
	header := &reply.Head().Header
	target := header.Get("X-Accel-Redirect")
	if len(target) == 0 {
		return false
	}
	next := new(detour)
	if x.detour != nil && x.detour.cause != 0 {
		next = x.detour // an error's page stays one
	}
	next.carry(header, "Content-Type", "Content-Disposition", "Set-Cookie", "Cache-Control", "Expires")
	x.scratch = escapeFrom(append(x.scratch[:0], target...), 0, &inTarget)
	discardArrived(reply)
	reply.Close()

	x.takeBack()
	x.becomeGet()
	x.detour, x.accelerated = next, true
	from, isPath := x.route, bytes.HasPrefix(x.scratch, []byte("/"))
	if isPath && (!x.countReroute() || !x.retarget(x.scratch) || !x.chooseRoute()) {
		return true
	}
	if !isPath || !x.route.Internal {
		x.route = from
		x.router.warn(`an upstream's X-Accel-Redirect leads to no route with "internal: true"`, x)
		x.fail(http.StatusBadGateway, "")
	} else if x.enterRoute() {
		x.route.action.serve(x)
	}
	return true
}
