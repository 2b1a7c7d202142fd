package web

import (
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
)

// An action answers a request that has passed every stage.
type action interface {
	serve(x *exchange)
}

type actionKind struct {
	isSet   func(*config.Route) bool
	compile func(*compiler, *config.Route) (action, error)
}

// actions has a line for each action, which has a file of its own. It is a function because an action may compile routes.
func actions() []actionKind {
	return []actionKind{
		{func(r *config.Route) bool { return r.Proxy != "" }, (*compiler).proxy},
		{func(r *config.Route) bool { return r.Respond != nil }, (*compiler).respond},
		{func(r *config.Route) bool { return r.Redirect != nil }, (*compiler).redirect},
		{func(r *config.Route) bool { return r.Files != nil }, (*compiler).files},
		{func(r *config.Route) bool { return r.PHP != nil }, (*compiler).php},
		{func(r *config.Route) bool { return r.Hub != nil }, (*compiler).hub},
		{func(r *config.Route) bool { return r.Connect != nil }, (*compiler).connect},
		{func(r *config.Route) bool { return r.Reroute }, (*compiler).reroute},
	}
}

func (c *compiler) action(source *config.Route) (action, error) {
	for _, kind := range actions() {
		if kind.isSet(source) {
			compiled, err := kind.compile(c, source)
			return withTargetEdits(compiled, source), err
		}
	}
	return notFound{}, nil
}

// notFound is the action of a group, for the requests that none of its children matches.
type notFound struct{}

func (notFound) serve(x *exchange) {
	if wantsTunnel(x.request) {
		x.fail(http.StatusMethodNotAllowed, "CONNECT is off")
	} else {
		x.fail(http.StatusNotFound, "")
	}
}
