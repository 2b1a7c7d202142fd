//go:build vm

package verbs

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func TestHandshakeCarriesPrivateDataAndAddresses(t *testing.T) {
	listener := listen(t)
	question, answer := strings.Repeat("q", MaxConnectData), strings.Repeat("a", MaxAcceptData)
	client, request, result := dial(t, listener, question)
	must.Succeed(t, listener.Close()) // the request outlives it
	wantError(t, request.Accept(client.ctx, nil), ErrInvalid, "no queue pair")
	newSide(t, request)
	wantError(t, request.Accept(client.ctx, []byte(answer+"a")), ErrInvalid, "private data")
	must.Succeed(t, errors.Join(request.Accept(client.ctx, []byte(answer)), <-result))
	dialer := client.endpoint
	if string(request.PrivateData()) != question || string(dialer.PrivateData()) != answer {
		t.Errorf("got %q and %q", request.PrivateData(), dialer.PrivateData())
	}
	if dialer.RemoteAddr() != listener.Addr() || request.LocalAddr() != listener.Addr() ||
		request.RemoteAddr() != dialer.LocalAddr() || dialer.LocalAddr().Port() == 0 {
		t.Errorf("%v to %v was seen as %v to %v", dialer.LocalAddr(), dialer.RemoteAddr(), request.RemoteAddr(), request.LocalAddr())
	}
}

func TestRejectionCarriesItsReason(t *testing.T) {
	_, request, result := dial(t, listen(t), "")
	must.Succeed(t, request.Reject([]byte("full")))
	rejection, ok := errors.AsType[*RejectedError](<-result)
	if !ok || rejection.Reason != 28 || !bytes.HasPrefix(rejection.PrivateData, []byte("full\x00")) {
		t.Fatalf("got %#v", rejection)
	}
}

func TestPortIsTakenOnlyWhileItListens(t *testing.T) {
	listener := listen(t)
	_, err := Listen(listener.Addr(), 1)
	if !errors.Is(err, unix.EADDRINUSE) && !errors.Is(err, unix.EADDRNOTAVAIL) {
		t.Errorf("a second listener got %v", err)
	}
	must.Succeed(t, listener.Close())
	client := newSide(t, closing(Resolve(patient(t), listener.Addr()))(t))
	wantError(t, client.endpoint.Connect(client.ctx, nil), unix.ECONNREFUSED, "reason 8")
	closing(Listen(listener.Addr(), 1))(t)
}

func TestConnectEndsWithItsContext(t *testing.T) {
	listener := listen(t)
	client := newSide(t, closing(Resolve(patient(t), listener.Addr()))(t))
	ctx, cancel := context.WithCancel(client.ctx)
	result := make(chan error)
	go func() { result <- client.endpoint.Connect(ctx, nil) }()
	closing(listener.Next(client.ctx))(t)
	cancel()
	wantError(t, <-result, context.Canceled)
}

func TestDisconnectionReachesBothEndsAndFlushesTheirRequests(t *testing.T) {
	client, server := connect(t)
	must.Succeed(t, errors.Join(client.PostReceive(Receive{ID: 1}), server.PostReceive(Receive{ID: 2})))
	must.Succeed(t, client.endpoint.Disconnect())
	wantError(t, server.endpoint.Wait(server.ctx), ErrDisconnected)
	wantError(t, client.endpoint.Wait(client.ctx), ErrDisconnected)
	client.expect(Completion{ID: 1, Op: OpReceive, Status: StatusFlushed})
	server.expect(Completion{ID: 2, Op: OpReceive, Status: StatusFlushed})
	must.Succeed(t, server.endpoint.Disconnect())
}
