package web

import (
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/upstream"
)

func TestEveryActionOfTheConfigurationIsRegistered(t *testing.T) {
	noActions := []string{"Position", "Name", "Match", "StripPrefix", "AddPrefix", "Rewrite", "ForceGet", "Routes", "Settings"}
	for field := range reflect.TypeFor[config.Route]().Fields() {
		if slices.Contains(noActions, field.Name) {
			continue
		}
		var source config.Route
		switch value := reflect.ValueOf(&source).Elem().FieldByIndex(field.Index); value.Kind() {
		case reflect.String:
			value.SetString("a")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		default:
			t.Fatalf("Route.%s is an action unless noActions has it, and so must be a string, a switch or a pointer", field.Name)
		}
		lines := 0
		for _, kind := range actions() {
			if kind.isSet(&source) {
				lines++
			}
		}
		expect(t, "lines of actions for Route."+field.Name, lines, 1)
	}
}

type actionFunc func(*exchange)

func (f actionFunc) serve(x *exchange) { f(x) }

// firstRoute returns the edge's only listener, and its first route.
func (e *edge) firstRoute() (*listener, *route) {
	l := e.table.Load().listeners[0]
	return l, l.root.children.Routes[0]
}

func TestMatchersAreShownAllOfARequest(t *testing.T) {
	notFilled := []string{"ServerName", "RPCMethod", "Folded", "Worker", "Rerouted"} // for other protocols, or zero here
	l, route := startEdge(t, "[{respond: {}}]").firstRoute()
	served := false
	route.action = actionFunc(func(x *exchange) {
		served = true
		for field, value := range reflect.ValueOf(x.subject).Fields() {
			if field.IsExported() && value.IsZero() && !slices.Contains(notFilled, field.Name) {
				t.Errorf("chooseRoute leaves match.Request.%s empty", field.Name)
			}
		}
	})
	r := streamTo("example.com", "/a?b=c")
	r.Header.Add("Cookie", "d=e")
	l.Serve(new(recorder), r)
	expect(t, "served", served, true)
}

func TestActionsGoByTheCurrentTargetAndPlaceholdersByTheReceivedOne(t *testing.T) {
	e := startEdge(t, `
  - {path: /old, respond: {}}
  - {path: /app, strip_prefix: true, request_headers: {set: {X-Received: "{uri}"}}, proxy: %[1]q}
  - {path: /site, strip_prefix: true, request_headers: {set: {X-Received: "{uri}"}}, files: {root: %[2]q, otherwise: %[1]q}}`,
		origin(t, mirror), site(t, "a", "d/index.html"))
	_, route := e.firstRoute()
	route.action = actionFunc(func(x *exchange) {
		x.request.Target = x.request.Target[len("/old"):]
		if x.readTarget() && x.chooseRoute() {
			x.route.action.serve(x)
		}
	})
	e.listen("tcp", "127.0.0.1:0") // its goroutine starts after the edit
	c := e.dial()
	for received, sent := range map[string]string{"/old/app/x?q": "/x?q", "/old/site/missing?q": "/site/missing?q"} {
		answer := c.get(received)
		expect(t, "the upstream's target", answer.body, sent)
		expect(t, "{uri}", answer.Header.Get("Saw-X-Received"), received)
	}
	expect(t, "a file's status", c.get("/old/site/a").StatusCode, http.StatusOK)
	expect(t, "a folder's location", c.get("/old/site/d?q").Header.Get("Location"), "/site/d/?q")
}

func TestARouteGetsOnlyTheOriginsThatItAsksFor(t *testing.T) {
	for buffer, wantsBare := range map[string]bool{"none": true, "auto": false} {
		_, route := startEdge(t, "[{buffer: %s, proxy: %q}]", buffer, deadOrigin(t)).firstRoute()
		_, isBare := route.action.(*proxy).origin.(*upstream.Group)
		expect(t, "the group itself under buffer: "+buffer, isBare, wantsBare)
	}
}
