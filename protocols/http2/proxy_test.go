package http2

import (
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/http2"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
)

func echo(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(w, r.Body)
	w.Header().Set(http.TrailerPrefix+"Sum", r.Trailer.Get("Sum")+r.Header.Get("Te"))
}

func TestLargeBodiesAndTrailersCrossOnManyStreams(t *testing.T) {
	address, client := proxy(t, standardServer(t, echo)), standardClient(t)
	body := make([]byte, 5*replyWindows.largest)
	must.Get(rand.Read(body))
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			request := must.Get(http.NewRequest(http.MethodPost, "http://"+address, bytes.NewReader(body)))
			request.Header.Set("Te", "trailers")
			request.Header.Set("Large", strings.Repeat("x", 2*maxFrameSize))
			request.Trailer = http.Header{"Sum": {"1+"}}
			response := must.Get(client.Do(request))
			defer response.Body.Close()
			if got := must.Get(io.ReadAll(response.Body)); !bytes.Equal(got, body) || response.Trailer.Get("Sum") != "1+trailers" {
				t.Errorf("got %d bytes and %v", len(got), response.Trailer)
			}
		})
	}
	group.Wait()
}

func TestHintsAndTheExpectationCross(t *testing.T) {
	address := proxy(t, standardServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = w.Write(must.Get(io.ReadAll(r.Body)))
	}))
	statuses := make(chan int, 4)
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
		statuses <- status
		return nil
	}})
	request := must.Get(http.NewRequestWithContext(ctx, http.MethodPut, "http://"+address, strings.NewReader("body")))
	request.Header.Set("Expect", "100-continue")
	response := must.Get(standardClient(t).Do(request))
	defer response.Body.Close()
	got, sum := string(must.Get(io.ReadAll(response.Body))), await(t, statuses)+await(t, statuses)
	if got != "body" || sum != http.StatusContinue+http.StatusEarlyHints {
		t.Errorf("got %q after statuses that add up to %d", got, sum)
	}
}

func TestAReplyOfOnlyAHeadStaysOneFrame(t *testing.T) {
	client, origin := scripted(t)
	front := dialRaw(t, handle(t, func(w message.ResponseWriter, r *message.Request) {
		reply := must.Get(client.RoundTrip(r, message.CallOptions{}))
		defer reply.Close()
		if _ = w.WriteHead(reply.Head()); !reply.Ready() {
			_ = w.Flush()
		}
	}))
	front.head(1, true, get()...)
	origin.head(next[*headFrame](origin).StreamID, true, ":status", "200", "grpc-status", "5", "date", "today")
	if head := next[*headFrame](front); !head.StreamEnded() || len(head.Fields) != 3 {
		t.Errorf("got %v with %v", head.FrameHeader, head.Fields)
	}
}

func TestAResetCancelsTheOrigin(t *testing.T) {
	started, cancelled := make(chan struct{}), make(chan struct{})
	client := dialRaw(t, proxy(t, standardServer(t, func(_ http.ResponseWriter, r *http.Request) {
		close(started)
		<-r.Context().Done()
		close(cancelled)
	})))
	client.head(1, false, get()...)
	await(t, started)
	_ = client.WriteRSTStream(1, http2.ErrCodeCancel)
	await(t, cancelled)
}
