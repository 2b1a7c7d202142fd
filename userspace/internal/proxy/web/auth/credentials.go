// Package auth checks the credentials of HTTP's Basic scheme against bcrypt hashes, at a bounded cost.
package auth

import (
	"bytes"
	"encoding/base64"
)

// Credentials are what a client claims.
type Credentials struct{ User, Password string }

// ParseBasic reads the value of an Authorization field, as RFC 7617 defines it.
func ParseBasic(value []byte) (Credentials, bool) {
	scheme, encoded, _ := bytes.Cut(value, []byte(" "))
	if len(scheme) != len("Basic") || !bytes.EqualFold(scheme, []byte("Basic")) {
		return Credentials{}, false
	}
	decoded, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimLeft(encoded, " "))
	user, password, ok := bytes.Cut(decoded, []byte(":"))
	if err != nil || !ok {
		return Credentials{}, false
	}
	return Credentials{string(user), string(password)}, true
}
