package web

import (
	"fmt"
	"net/http"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/web/auth"
	"github.com/cutwater/cutwater/userspace/internal/shared/htpasswd"
)

// basicAuth is the guard that asks for a password.
type basicAuth struct {
	users     *auth.Users
	challenge string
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

func (g basicAuth) admit(x *exchange) bool {
	answerField, challengeField, status := "Authorization", "WWW-Authenticate", http.StatusUnauthorized
	if wantsTunnel(x.request) {
		answerField, challengeField, status = "Proxy-Authorization", "Proxy-Authenticate", http.StatusProxyAuthRequired
	}
	if credentials, ok := auth.ParseBasic(authorization(&x.request.Header, answerField)); ok {
		valid, err := g.users.Verify(x.request.Context(), x.client.address, credentials)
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
