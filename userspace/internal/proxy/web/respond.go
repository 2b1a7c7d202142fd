package web

import "github.com/cutwater/cutwater/userspace/internal/config"

// respond is the action that sends a fixed reply.
type respond struct {
	status int
	body   []byte
}

func (*compiler) respond(source *config.Route) (action, error) {
	return respond{source.Respond.Status, []byte(source.Respond.Body)}, nil
}

func (a respond) serve(x *exchange) { x.reply(a.status, a.body) }
