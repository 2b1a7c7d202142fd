package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"
)

// digestKey never leaves the process, so a digest says nothing about its text to anyone else.
var digestKey = []byte(rand.Text())

func digest(text string) []byte {
	mac := hmac.New(sha256.New, digestKey)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// Users are the accounts of one password file. Any goroutine may use them.
type Users struct {
	accounts map[string]*account
	hashes   [][]byte
	compare  func(hash, password []byte) error
}

type account struct {
	hash []byte
	// verified is the digest of the credentials that last matched. It is the whole cache, which
	// therefore has one entry for each user, and none for a guess.
	verified atomic.Pointer[[]byte]
}

func (a *account) remembers(credentials []byte) bool {
	verified := a.verified.Load()
	return verified != nil && hmac.Equal(*verified, credentials)
}

// NewUsers takes each user's bcrypt hash.
func NewUsers(hashes map[string][]byte) *Users {
	users := &Users{accounts: map[string]*account{}, compare: bcrypt.CompareHashAndPassword}
	for _, name := range slices.Sorted(maps.Keys(hashes)) {
		users.accounts[name] = &account{hash: hashes[name]}
		users.hashes = append(users.hashes, hashes[name])
	}
	return users
}

// Verify reports whether the credentials are a user's. It fails if ctx ends, or too much time passes,
// before it is the client's turn to have a hash computed.
func (u *Users) Verify(ctx context.Context, client netip.Addr, c Credentials) (valid bool, err error) {
	if len(u.hashes) == 0 {
		return false, nil
	}
	claimed, known := u.lookUp(c.User)
	sum := digest(c.User + ":" + c.Password)
	if claimed.remembers(sum) {
		return true, nil
	}
	err = hashing.run(ctx, client, func() {
		// A browser asks for many things at once, and the first of them has answered for the rest.
		valid = claimed.remembers(sum) || u.compare(claimed.hash, []byte(c.Password)) == nil && known
		if valid {
			claimed.verified.Store(&sum)
		}
	})
	return valid, err
}

// lookUp gives an unknown name the hash of some user, always the same one. Its refusal then takes as
// long as a user's does, even in a file of mixed costs.
func (u *Users) lookUp(name string) (claimed *account, known bool) {
	decoy := u.hashes[binary.BigEndian.Uint64(digest(name))%uint64(len(u.hashes))]
	if claimed, known = u.accounts[name]; known {
		return claimed, true
	}
	return &account{hash: decoy}, false
}
