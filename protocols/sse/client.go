package sse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"mime"
	"net/http"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	defaultMaxEvent = 16 << 20
	defaultRetry    = 3 * time.Second
	// leastBackoff is what doubles if the server has asked for no delay.
	leastBackoff = 50 * time.Millisecond
	mostBackoff  = time.Minute
)

// ErrRefused says that the server's answer is no stream, and that asking again would not help.
var ErrRefused = errors.New("sse: the server gave no event stream")

// errOver ends a subscription without a failure.
var errOver = errors.New("the subscription is over")

// A Client subscribes to streams. The zero value is ready to use.
type Client struct {
	// HTTP makes the requests; nil means http.DefaultClient. Its Timeout would cut each stream short.
	HTTP *http.Client
	// Header is added to each request.
	Header http.Header
	// LastID is where to resume on the first connection.
	LastID string
	// MaxEvent bounds the bytes of an event's data, and of any other field. Zero means 16 MiB.
	MaxEvent int
	// Retry is the delay before reconnecting, until the server names one. Zero means 3 s.
	Retry time.Duration
	// Reconnecting, if set, is told why a connection ended or failed, and how long the wait will be.
	Reconnecting func(cause error, delay time.Duration)
}

// Events yields the events at url, and reconnects with Last-Event-ID when the stream ends, the
// connection fails, or the status is 429 or 5xx. Each attempt that brings no event doubles the delay,
// up to a minute. A 204 ends the sequence. An error is its last item: ErrRefused, ErrTooLarge, the
// context's, or that of a bad URL.
func (c *Client) Events(ctx context.Context, url string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := c.follow(ctx, url, yield); !errors.Is(err, errOver) {
			yield(Event{}, err)
		}
	}
}

func (c *Client) follow(ctx context.Context, url string, yield func(Event, error) bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	if request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return fmt.Errorf("sse: %q is not an http or https URL", request.URL.Redacted())
	}
	request.Header.Set("Accept", contentType)
	request.Header.Set("Cache-Control", "no-cache")
	maps.Copy(request.Header, c.Header)

	at := position{lastID: c.LastID, retry: cmp.Or(c.Retry, defaultRetry)}
	for failures := 0; ; failures++ {
		err := c.read(request.Clone(ctx), &at, func(e Event) bool {
			failures = 0
			return yield(e, nil)
		})
		if errors.Is(err, errOver) || errors.Is(err, ErrRefused) || errors.Is(err, ErrTooLarge) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		delay := backoff(at.retry, failures)
		if c.Reconnecting != nil {
			c.Reconnecting(err, delay)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// read follows one connection, and returns why it ended.
func (c *Client) read(request *http.Request, at *position, yield func(Event) bool) error {
	if at.lastID != "" && httpguts.ValidHeaderFieldValue(at.lastID) {
		request.Header.Set("Last-Event-ID", at.lastID)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if err := checkHead(response); err != nil {
		return err
	}
	events := newParser(response.Body, cmp.Or(c.MaxEvent, defaultMaxEvent), *at)
	for {
		event, err := events.next()
		if *at = events.position; err != nil {
			return err
		}
		if !yield(event) {
			return errOver
		}
	}
}

func checkHead(response *http.Response) error {
	switch status := response.StatusCode; {
	case status == http.StatusNoContent:
		return errOver
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return fmt.Errorf("sse: status %d", status)
	case status != http.StatusOK:
		return fmt.Errorf("%w: status %d", ErrRefused, status)
	}
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != contentType {
		return fmt.Errorf("%w: the type is %.100q", ErrRefused, kind)
	}
	return nil
}

// backoff is never less than retry. Up to a quarter is added, so that the clients of a server that
// has restarted do not all come back at once.
func backoff(retry time.Duration, failures int) time.Duration {
	delay := max(retry, 0)
	if failures > 0 {
		doubled := min(max(retry, leastBackoff), mostBackoff) << min(failures, 16)
		delay = max(retry, min(doubled, mostBackoff))
	}
	return delay + rand.N(delay/4+1)
}
