package sse

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// script answers each request with the next reply, a status or a stream's text, and reports its Last-Event-ID.
func script(t *testing.T, replies ...string) (url string, lastIDs chan string) {
	var count atomic.Int32
	lastIDs = make(chan string, len(replies))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := replies[count.Add(1)-1]
		lastIDs <- r.Header.Get("Last-Event-ID")
		if status, err := strconv.Atoi(reply); err == nil {
			w.WriteHeader(status)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	return server.URL, lastIDs
}

func collect(ctx context.Context, c *Client, url string) (data []string, err error) {
	for event, err := range c.Events(ctx, url) {
		if err != nil {
			return data, err
		}
		data = append(data, event.Data)
	}
	return data, nil
}

func TestTheClientResumesAfterTheLastWholeEventAndBacksOff(t *testing.T) {
	url, lastIDs := script(t, "retry: 8\nid: 1\ndata: a\n\nid: 2\ndata: cut", "503", "429", "id\ndata: b\n\n", "204")
	var delays []time.Duration
	client := Client{LastID: "0", Reconnecting: func(_ error, delay time.Duration) { delays = append(delays, delay) }}
	if data, err := collect(t.Context(), &client, url); err != nil || !slices.Equal(data, []string{"a", "b"}) {
		t.Fatalf("got %q, %v", data, err)
	}
	for _, want := range []string{"0", "1", "1", "1", ""} {
		if got := <-lastIDs; got != want {
			t.Errorf("Last-Event-ID is %q, want %q", got, want)
		}
	}
	for i, least := range []time.Duration{8 * time.Millisecond, 2 * leastBackoff, 4 * leastBackoff, 8 * time.Millisecond} {
		if delays[i] < least || delays[i] > least*5/4 {
			t.Errorf("delay %d is %v, want %v and at most a quarter more", i, delays[i], least)
		}
	}
}

func TestBackoffStopsGrowingButNeverUndercutsRetry(t *testing.T) {
	for retry, least := range map[time.Duration]time.Duration{0: time.Minute, time.Hour: time.Hour} {
		if delay := backoff(retry, 1000); delay < least || delay > least*5/4 {
			t.Errorf("with retry %v the delay is %v", retry, delay)
		}
	}
}

func TestTheClientGivesUpWhenAskingAgainWouldNotHelp(t *testing.T) {
	for reply, want := range map[string]error{"404": ErrRefused, "200": ErrRefused, "data: too long\n\n": ErrTooLarge} {
		url, _ := script(t, reply)
		if _, err := collect(t.Context(), &Client{MaxEvent: 4}, url); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", reply, err, want)
		}
	}
	if _, err := collect(t.Context(), new(Client), "ws://127.0.0.1/"); err == nil {
		t.Error("a ws URL was taken")
	}
}

func TestCancellingEndsTheWaitToReconnect(t *testing.T) {
	url, _ := script(t, "503")
	ctx, cancel := context.WithCancel(t.Context())
	client := Client{Retry: time.Hour, Reconnecting: func(error, time.Duration) { cancel() }}
	if _, err := collect(ctx, &client, url); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
