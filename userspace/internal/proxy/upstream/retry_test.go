package upstream

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// unavailable returns a server that reads a request, and answers 503 with its name.
func unavailable(t *testing.T, protocol, name string) config.Server {
	return serveOver(t, protocol, &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Retry-After", "7")
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, name)
	})})
}

func retrying(servers ...config.Server) config.Upstream {
	return config.Upstream{Servers: servers, RetryOn: []config.Range{{First: 502, Last: 503}}}
}

func TestOnlyARepeatableRequestIsRetried(t *testing.T) {
	_, echoing := serve(t, echo)
	for _, protocol := range []string{config.HTTP1, config.H2C} {
		upstream := retrying(unavailable(t, protocol, "no"), asBackup(echoing))
		upstream.MaxRequests = 1
		f := newFarm(t, upstream)
		signingIn := request(http.MethodGet, nil)
		signingIn.Header.Add("Authorization", "Negotiate a")
		for what, test := range map[string]struct {
			request *message.Request
			want    string
		}{
			"GET":            {request(http.MethodGet, nil), ""},
			"a held PUT":     {request(http.MethodPut, newHeld()), uploaded},
			"a streamed PUT": {request(http.MethodPut, streamed()), "no"},
			"a held POST":    {request(http.MethodPost, newHeld()), "no"},
			"a sign-in":      {signingIn, "no"},
		} {
			want(t, protocol+": "+what, f.send(test.request, Call{}) == test.want, true)
		}
		first := f.server(0)
		want(t, "health, failures and load", fmt.Sprint(first.Healthy, first.Failures, first.Active), "true 0 0")
	}
}

func TestEachServerIsTriedOnceUpToABound(t *testing.T) {
	for _, count := range []int{3, maxReplies + 2} {
		upstream := sticky(retrying())
		for i := range count {
			upstream.Servers = append(upstream.Servers, unavailable(t, config.HTTP1, fmt.Sprint(i)))
		}
		f := newFarm(t, upstream)
		last, cookie := f.visit("")
		want(t, "the reply and its cookie", last+cookie, fmt.Sprint(min(count, maxReplies)-1))
		for i := range count {
			want(t, "asked once", f.server(i).Requests == 1, i < maxReplies)
		}
	}
}

func TestTheLastReplyOutlivesALaterFailure(t *testing.T) {
	first := unavailable(t, config.HTTP1, "later")
	f := newFarm(t, retrying(first, asBackup(dead(t))))
	for range maxFailures + 1 {
		var tried Attempt
		reply := must.Get(f.group.RoundTrip(request(http.MethodGet, nil), Call{Tried: &tried}))
		want(t, "Retry-After", string(reply.Head().Header.Get("Retry-After")), "7")
		want(t, "the status", reply.Head().Status, http.StatusServiceUnavailable)
		want(t, "the body, and the server in the log", f.finish(reply)+tried.Server, "later"+first.URL)
	}
	want(t, "attempts, which end once the other is down", f.server(1).Requests, maxFailures)
}

func TestAReplyThatCannotBeCopiedLeavesItsStatus(t *testing.T) {
	_, stalling := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	for _, first := range []config.Server{stalling, unavailable(t, config.H2C, strings.Repeat("x", maxKeptReply+1))} {
		f := newFarm(t, retrying(first, dead(t)))
		refusal, _ := errors.AsType[*message.Refusal](f.fail(request(http.MethodGet, nil)))
		want(t, "a 503 of our own", refusal != nil && refusal.Status == http.StatusServiceUnavailable, true)
		want(t, "failures", f.server(0).Failures, 0)
		want(t, "with a server that works", newFarm(t, retrying(first, naming(t, "b", 1))).get(), "b")
	}
}
