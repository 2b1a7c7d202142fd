package acme

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

const (
	requestTimeout = 30 * time.Second
	maxReplySize   = 1 << 20
)

// An Issuer is a certificate authority, and who we are to it.
type Issuer struct {
	Directory, Email string
	// Roots is the PEM that verifies the directory's own certificate; empty means the system's.
	Roots string
}

func (i Issuer) transport() http.RoundTripper {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if i.Roots != "" {
		settings.RootCAs = x509.NewCertPool()
		settings.RootCAs.AppendCertsFromPEM([]byte(i.Roots))
	}
	return &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: settings, IdleConnTimeout: requestTimeout}
}

// A session is one goroutine's talk with an issuer. It sees each reply before acmez does, which would
// drop a refusal's Retry-After and ask again at once.
type session struct {
	*acme.Client
	ctx       context.Context
	abort     context.CancelCauseFunc
	transport http.RoundTripper
	reached   bool // the issuer has answered
	down      bool // its last answer was missing, or a server error
}

func newSession(ctx context.Context, directory string, transport http.RoundTripper) *session {
	s := &session{transport: transport}
	s.ctx, s.abort = context.WithCancelCause(ctx)
	s.Client = &acme.Client{Directory: directory, UserAgent: "cutwater", HTTPClient: &http.Client{Transport: s, Timeout: requestTimeout}}
	return s
}

func (s *session) close() {
	s.abort(nil)
	(&http.Client{Transport: s.transport}).CloseIdleConnections()
}

// cause returns why the session was aborted, which acmez does not pass on, or else err.
func (s *session) cause(err error) error { return cmp.Or(context.Cause(s.ctx), err) }

// RoundTrip implements http.RoundTripper. A GET asks for the directory or a hint, and is not worth a second try.
func (s *session) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := context.Cause(s.ctx); err != nil {
		return nil, err
	}
	reply, err := s.transport.RoundTrip(request)
	if s.down = err != nil || reply.StatusCode >= http.StatusInternalServerError; err == nil {
		s.reached = true
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxReplySize)
		wait := retryAfter(reply.Header.Get("Retry-After"), reply.Header.Get("Date"), wallClock())
		switch status := reply.StatusCode; {
		case status == http.StatusTooManyRequests, status >= 500 && wait > 0, status >= 400 && request.Method == http.MethodGet:
			refused := readRefusal(reply, wait)
			s.abort(refused)
			return nil, refused
		}
	} else if request.Method == http.MethodGet {
		s.abort(fmt.Errorf("cannot reach %s: %w", request.URL.Host, err))
	}
	return reply, err
}

// retryAfter reads that field. A date is counted from the issuer's own, in case the clocks differ.
func retryAfter(field, date string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(field, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestWait)
	}
	until, err := http.ParseTime(field)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(date); err == nil {
		now = sent
	}
	return min(max(until.Sub(now), 0), longestWait)
}

// A refusal is a reply that ends a session.
type refusal struct {
	acme.Problem
	wait time.Duration // zero if the issuer named none
}

func (r refusal) Unwrap() error { return r.Problem }

func readRefusal(reply *http.Response, wait time.Duration) refusal {
	defer reply.Body.Close()
	refused := refusal{wait: wait}
	if body, _ := io.ReadAll(reply.Body); json.Unmarshal(body, &refused.Problem) != nil || refused.Detail == "" {
		refused.Detail = http.StatusText(reply.StatusCode)
	}
	refused.Status = reply.StatusCode
	return refused
}

// scope says which other hosts must wait too, if any. ACME has no field for it, so this goes by Let's
// Encrypt's wording, and a limit that names nothing is taken to be the account's.
func (r refusal) scope(host string) string {
	if r.Status != http.StatusTooManyRequests {
		return everyRequest
	}
	text := strings.ToLower(r.Error())
	for _, domain := range domainsOf(host) {
		if strings.Contains(text, "already issued for "+strconv.Quote(domain)) {
			return domain
		}
	}
	if strings.Contains(text, host) || strings.Contains(text, "exact set") || strings.Contains(text, "failed authorizations") {
		return ""
	}
	return everyRequest
}

// problemOf returns the issuer's own account of an error, or an empty one.
func problemOf(err error) acme.Problem {
	problem, _ := errors.AsType[acme.Problem](err)
	return problem
}

// brief bounds what an issuer can put into the log, status and the folder.
func brief(err error) string { return fmt.Sprintf("%.500v", err) }
