package web

import (
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A guard decides whether a request may go on. If not, it has answered it. Equal settings give equal guards.
type guard interface {
	admit(x *exchange) bool
}

func (c *compiler) guards(sources []config.Auth) (guards []guard, err error) {
	for _, source := range sources {
		if source.Basic != nil {
			users, err := c.users(source.Basic.File)
			if err != nil {
				return nil, err
			}
			guards = append(guards, basicAuth{users, `Basic realm="` + source.Basic.Realm + `", charset="UTF-8"`})
		}
		if source.Forward != nil {
			guards = append(guards, c.forwardAuth(source.Forward))
		}
	}
	return guards, nil
}

// authenticate asks the route's guards, parent first, up to the first that refuses.
func (x *exchange) authenticate(r *route) bool {
	for _, g := range r.guards {
		ask := func() bool {
			if t := x.router.trace; t != nil {
				return t.admit(x, g)
			}
			return g.admit(x)
		}
		if !x.judgeOnce(judge{guard: g}, ask) {
			return false
		}
	}
	return true
}

// authorization returns nil if there are several fields: the upstream might believe another one
// than we had checked.
func authorization(header *message.Header, name string) (value []byte) {
	count := 0
	for _, field := range header.Fields {
		if field.Is(name) {
			value = field.Value
			count++
		}
	}
	if count > 1 {
		return nil
	}
	return value
}
