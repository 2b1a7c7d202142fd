package auth

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var someone = netip.MustParseAddr("198.18.0.1")

// plainUsers takes each hash for the password itself, and records the hashes that are compared.
func plainUsers(hashes map[string][]byte) (users *Users, compared *[]string) {
	users, compared = NewUsers(hashes), new([]string)
	users.compare = func(hash, password []byte) error {
		if *compared = append(*compared, string(hash)); string(hash) != string(password) {
			return errors.New("no match")
		}
		return nil
	}
	return users, compared
}

func TestOnlyVerifiedCredentialsAreRemembered(t *testing.T) {
	users, compared := plainUsers(map[string][]byte{"ann": []byte("a"), "bob": []byte("b")})
	for _, step := range []struct {
		Credentials
		valid  bool
		hashes int
	}{
		{Credentials{"ann", "a"}, true, 1}, {Credentials{"ann", "a"}, true, 1},
		{Credentials{"ann", "b"}, false, 2}, {Credentials{"ann", "b"}, false, 3},
		{Credentials{"bob", "a"}, false, 4}, {Credentials{"ann", "a"}, true, 4},
	} {
		valid, err := users.Verify(t.Context(), someone, step.Credentials)
		if err != nil || valid != step.valid || len(*compared) != step.hashes {
			t.Errorf("%+v: got %v, %v after %d hashes", step, valid, err, len(*compared))
		}
	}
}

func TestAnUnknownUserCostsAUsersHashAndNeverPasses(t *testing.T) {
	users, compared := plainUsers(map[string][]byte{"ann": []byte("a"), "bob": []byte("b")})
	for i := range 100 {
		for _, password := range []string{"a", "b"} {
			if valid, _ := users.Verify(t.Context(), someone, Credentials{fmt.Sprint(i), password}); valid {
				t.Fatalf("user %d passes", i)
			}
		}
		if len(*compared) != 2*i+2 || (*compared)[2*i] != (*compared)[2*i+1] {
			t.Fatalf("user %d: compared with %q", i, *compared)
		}
	}
	if !slices.Contains(*compared, "a") || !slices.Contains(*compared, "b") {
		t.Error("unknown users all cost the same user's hash")
	}
	if valid, err := NewUsers(nil).Verify(t.Context(), someone, Credentials{}); valid || err != nil {
		t.Errorf("an empty file gives %v, %v", valid, err)
	}
}

func TestARememberedUserNeverQueues(t *testing.T) {
	users, _ := plainUsers(map[string][]byte{"ann": []byte("a")})
	_, _ = users.Verify(t.Context(), someone, Credentials{"ann", "a"})
	_ = hashing.run(t.Context(), someone, func() {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if valid, err := users.Verify(ended, someone, Credentials{"ann", "a"}); !valid || err != nil {
			t.Errorf("the user gets %v, %v", valid, err)
		}
		if valid, err := users.Verify(ended, someone, Credentials{"ann", "guess"}); valid || err == nil {
			t.Errorf("a guess gets %v, %v", valid, err)
		}
	})
}

func TestAGuesserDelaysAnotherClientByOneHash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cost = time.Second
		q, start := newQueue(1), time.Now()
		guesser := netip.MustParseAddr("2001:db8::")
		var guesses sync.WaitGroup
		for range 100 {
			guesser = guesser.Next()
			from := guesser
			guesses.Go(func() { _ = q.run(t.Context(), from, func() { time.Sleep(cost) }) })
		}
		synctest.Wait()
		other := someone
		for q.lane(other) == q.lane(guesser) {
			other = other.Next()
		}
		if err := q.run(t.Context(), other, func() {}); err != nil || time.Since(start) != cost {
			t.Errorf("the other client gets %v after %v", err, time.Since(start))
		}
		guesses.Wait()
		if time.Since(start) > maxWait+cost {
			t.Errorf("the guesses waited for %v", time.Since(start))
		}
	})
}

// checkBasic compares the parser with net/http's, which allows only one space after the scheme.
func checkBasic(t interface{ Fatalf(string, ...any) }, value string) {
	scheme, rest, _ := strings.Cut(value, " ")
	request := http.Request{Header: http.Header{"Authorization": {scheme + " " + strings.TrimLeft(rest, " ")}}}
	user, password, want := request.BasicAuth()
	if got, ok := ParseBasic([]byte(value)); ok != want || got != (Credentials{user, password}) {
		t.Fatalf("%q gives %+v, %v; want %q, %q, %v", value, got, ok, user, password, want)
	}
}

func TestParseBasicAgreesWithNetHTTP(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		scheme := rapid.SampledFrom([]string{"Basic ", "bASIC   ", "Basic", "Baſic ", "Bearer "}).Draw(t, "scheme")
		text := rapid.StringMatching(`\PC{0,8}:?\PC{0,8}:?`).Draw(t, "text")
		tail := rapid.SampledFrom([]string{"", "", "=", " x"}).Draw(t, "tail")
		checkBasic(t, scheme+base64.StdEncoding.EncodeToString([]byte(text))+tail)
	})
}

func FuzzParseBasic(f *testing.F) {
	f.Add("Basic YW5uOmE6Yg==")
	f.Fuzz(func(t *testing.T, value string) { checkBasic(t, value) })
}
