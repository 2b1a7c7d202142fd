package router

// respond is the action that sends a fixed reply.
type respond struct {
	status int
	body   []byte
}

func (a respond) serve(x *exchange) { x.reply(a.status, a.body) }
