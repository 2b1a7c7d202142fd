package http2

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/cutwater/cutwater/protocols/message"
)

func TestARefusalSaysWhetherItWasInTheBody(t *testing.T) {
	started, failures, refused := make(chan bool, 1), make(chan error, 1), make(chan message.Refusal, 1)
	client := dialRaw(t, serve(t, &Server{
		Refused: func(_ *message.Peer, fault *message.Refusal) { refused <- *fault },
		Handler: message.HandlerFunc(func(_ message.ResponseWriter, r *message.Request) {
			if len(r.Header.Get("stall")) > 0 {
				r.SetStallTimeout(time.Millisecond)
			}
			started <- true
			_, err := io.Copy(io.Discard, r.Body)
			failures <- err
		}),
	}))
	expectInBody := func(status int) {
		t.Helper()
		err := await(t, failures)
		if fault, ok := errors.AsType[*message.Refusal](err); !ok || !fault.InBody {
			t.Errorf("the body failed with %#v", err)
		}
		if fault := await(t, refused); !fault.InBody || fault.Status != status {
			t.Errorf("got %+v, want %d in the body", fault, status)
		}
	}

	client.head(1, false, get("stall", "yes")...)
	await(t, started)
	expectInBody(http.StatusRequestTimeout)

	client.head(3, false, get("content-length", "2")...)
	await(t, started)
	_ = client.WriteData(3, true, []byte("a"))
	expectInBody(http.StatusBadRequest)

	client.head(5, false, get()...)
	await(t, started)
	client.head(5, true, "Upper", "a")
	expectInBody(http.StatusBadRequest)

	client.head(7, true, get("Upper", "a")...)
	if fault := await(t, refused); fault.InBody {
		t.Errorf("got %+v for a head", fault)
	}
}
