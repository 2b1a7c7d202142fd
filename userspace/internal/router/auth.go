package router

import (
	"fmt"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/auth"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/htpasswd"
)

// A guard decides whether a request may go on. If not, it has answered it.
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

// users parses a file once, so that the routes that name it share what has been verified.
func (c *compiler) users(file config.File) (*auth.Users, error) {
	if c.passwords[file.Path] == nil {
		hashes, err := htpasswd.Parse(c.secrets[file.Path])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Path, err)
		}
		if c.passwords == nil {
			c.passwords = map[string]*auth.Users{}
		}
		c.passwords[file.Path] = auth.NewUsers(hashes)
	}
	return c.passwords[file.Path], nil
}

// authenticate asks the route's guards, parent first, up to the first that refuses.
func (x *exchange) authenticate() bool {
	for _, g := range x.route.guards {
		if !g.admit(x) {
			return false
		}
	}
	return true
}

// basicAuth is the guard that asks for a password.
type basicAuth struct {
	users     *auth.Users
	challenge string
}

func (g basicAuth) admit(x *exchange) bool {
	answerField, challengeField, status := "Authorization", "WWW-Authenticate", http.StatusUnauthorized
	if x.wantsTunnel() {
		answerField, challengeField, status = "Proxy-Authorization", "Proxy-Authenticate", http.StatusProxyAuthRequired
	}
	if credentials, ok := auth.ParseBasic(x.authorization(answerField)); ok {
		valid, err := g.users.Verify(x.request.Context(), x.client, credentials)
		if err != nil {
			x.head.Header.Add("Retry-After", "1")
			x.fail(http.StatusServiceUnavailable, "too many passwords are waiting to be checked")
			return false
		}
		if valid {
			x.user = []byte(credentials.User)
			return true
		}
	}
	x.head.Header.Add(challengeField, g.challenge)
	x.fail(status, "")
	return false
}

// authorization returns nil if there are several fields: the upstream might believe another one
// than we had checked.
func (x *exchange) authorization(name string) (value []byte) {
	count := 0
	for _, field := range x.request.Header.Fields {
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
