package rpc

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

func response(id uint32, body string) rpcwire.Frame {
	return rpcwire.Frame{ID: id, Type: rpcwire.Response, Body: []byte(body)}
}

func wantAnswer(t *testing.T, call <-chan result, want string) {
	t.Helper()
	if got := <-call; got.err != nil || got.answer != want {
		t.Fatalf("got %+v, want %q", got, want)
	}
}

func TestClientSendsWhatElioDid(t *testing.T) {
	valid, _ := recorded(t)
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var calls sync.WaitGroup
		defer calls.Wait()
		calls.Go(func() {
			err := client.Ping(ctx)
			got, scalarsErr := Method[scalars, scalars](10).Call(within(t, 1500*time.Millisecond), client, recordedScalars)
			_, richErr := Method[rich, empty](11).Call(ctx, client, recordedRich)
			_, emptyErr := Method[empty, empty](14).Call(ctx, client, empty{})
			if err := errors.Join(err, scalarsErr, richErr, emptyErr); err != nil || got != recordedScalars {
				t.Errorf("got %+v, %v", got, err)
			}
			_, unknown := Method[empty, empty](999).Call(ctx, client, empty{})
			_, failed := echo.Call(ctx, client, nil)
			noted := Method[text, empty](15).Notify(ctx, client, text{"note"})
			_, canceled := Method[uint32, bool](12).Call(ctx, client, 5000)
			if got := fmt.Sprint(unknown, failed, noted, errors.Is(canceled, context.Canceled)); got != "rpc error 4: Method not found rpc error 6: boom <nil> true" {
				t.Error(got)
			}
		})
		p.expectBytes(valid["ping"])
		p.write(valid["pong"])
		p.expectBytes(valid["request_scalars"])
		p.write(valid["response_scalars"])
		p.expectBytes(valid["request_containers"])
		p.send(response(3, ""))
		p.expectBytes(valid["request_empty"])
		p.write(valid["response_empty"])
		p.expectBytes(valid["request_unknown_method"])
		p.write(valid["error_method_not_found"])
		p.expect(rpcwire.Request, 6)
		p.write(valid["error_internal"])
		p.expectBytes(valid["request_one_way"])
		p.expectBytes(valid["request_to_be_cancelled"])
		cancel()
		p.expectBytes(valid["cancel"])
		p.write(valid["response_after_cancel"])
		p.write(valid["ping"])
		p.expectBytes(valid["pong"])
	})
}

func TestLateAndStrayAnswersMeetNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{})
		early := start(within(t, time.Second), client, "early")
		p.expect(rpcwire.Request, 1)
		p.expect(rpcwire.Cancel, 1)
		if err := (<-early).err; !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		second, third := start(t.Context(), client, ""), start(t.Context(), client, "")
		for _, f := range []rpcwire.Frame{
			response(1, "late"), {ID: 2, Type: rpcwire.Pong}, {ID: 2, Type: rpcwire.Cancel}, request(2, echo, 0),
			response(3, "third"), response(3, "again"), response(2, "second"),
		} {
			p.send(f)
		}
		wantAnswer(t, second, "second")
		wantAnswer(t, third, "third")
	})
}

func TestIDsWrapPastZeroAndOpenCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{})
		start(t.Context(), client, "")
		client.lastID = math.MaxUint32
		start(t.Context(), client, "")
		p.expect(rpcwire.Request, 1)
		p.expect(rpcwire.Request, 2)
	})
}

func TestCallWaitsForASlotAndSendsTheTimeThatRemains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{MaxCalls: 1})
		start(t.Context(), client, "")
		start(within(t, 5*time.Second), client, "")
		impatient := start(within(t, time.Millisecond), client, "")
		p.expect(rpcwire.Request, 1)
		p.expectSilence()
		wantCode(t, (<-impatient).err, CodeTimeout)
		p.send(response(1, ""))
		if f := p.expect(rpcwire.Request, 2); f.Timeout != 4*time.Second {
			t.Errorf("the timeout is %v", f.Timeout)
		}
	})
}

func TestBadCallsAndAnswersFailAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newClient(t, dial(newServer(t, Limits{})), Limits{MaxMessage: 100})
		_, err := echo.Call(t.Context(), client, make(Raw, 97))
		wantCode(t, err, CodeExhausted)
		_, err = Method[int, Raw](echo).Call(t.Context(), client, 1)
		wantCode(t, err, CodeInvalid)
		_, err = Method[Raw, int](echo).Call(t.Context(), client, nil)
		wantCode(t, err, CodeInvalid)
		_, err = Method[uint8, uint16](echo).Call(t.Context(), client, 1)
		wantCode(t, err, CodeUndecodable)
		wantEcho(t, client, strings.Repeat("x", 96))

		client, p := clientAndPeer(t, Limits{})
		malformed, zero := start(t.Context(), client, ""), start(t.Context(), client, "")
		p.send(rpcwire.Frame{ID: 1, Type: rpcwire.Error, Body: []byte{6}})
		p.send(rpcwire.Frame{ID: 2, Type: rpcwire.Error, Body: make([]byte, 8)})
		wantCode(t, (<-malformed).err, CodeUndecodable)
		wantCode(t, (<-zero).err, 0)
	})
}

func TestEndOfTheConnectionFailsEveryCall(t *testing.T) {
	for name, end := range map[string]func(*Client, peer){
		"peer closes":    func(_ *Client, p peer) { p.conn.Close() },
		"peer is silent": func(*Client, peer) {},
		"we close":       func(c *Client, _ peer) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, p := clientAndPeer(t, Limits{MaxCalls: 1})
				sent, waiting := start(within(t, time.Minute), client, ""), start(within(t, time.Minute), client, "")
				end(client, p)
				wantCode(t, (<-sent).err, CodeClosed)
				wantCode(t, (<-waiting).err, CodeClosed)
				<-client.Done()
				wantCode(t, echo.Notify(t.Context(), client, nil), CodeClosed)
			})
		})
	}
}

func TestOneWayRequestsWaitForRoomAndLeaveBeforeClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{})
		var queued uint32
		for ; echo.Notify(within(t, time.Second), client, make(Raw, 64<<10)) == nil; queued++ {
			if queued > 10 {
				t.Fatal("the queue has no bound")
			}
		}
		go client.Close()
		synctest.Wait()
		for id := range queued {
			p.expect(rpcwire.Request, id+1)
		}
		p.expectEnd()
	})
}

func TestClientKeepsOnePingOpenAndSendsOneEveryTenSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p := clientAndPeer(t, Limits{})
		began := time.Now()
		for id := range uint32(5) {
			if p.expect(rpcwire.Ping, id+1); time.Since(began) != time.Duration(id+1)*10*time.Second {
				t.Errorf("a ping after %v", time.Since(began))
			}
			wantCode(t, client.Ping(within(t, time.Second)), CodeTimeout)
			p.send(rpcwire.Frame{ID: id + 1, Type: rpcwire.Pong})
		}
	})
}

func TestCallOutlastsTheFrameTimeoutButNotItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := newClient(t, dial(newServer(t, Limits{})), Limits{})
		for want, ctx := range map[time.Duration]func() context.Context{
			30 * time.Second: t.Context,
			time.Hour:        func() context.Context { return within(t, time.Hour) },
		} {
			began := time.Now()
			if _, err := hold.Call(ctx(), client, empty{}); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != want {
				t.Errorf("after %v, and not %v: %v", time.Since(began), want, err)
			}
		}
	})
}

func TestConcurrentCallsOverSockets(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		limits := Limits{MaxMessage: rpcwire.MaxPayload, MaxCalls: 9}
		server, served := newServer(t, limits), make(chan error)
		go func() { served <- server.Serve(listener) }()
		conn, err := net.Dial(network, listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		client := newClient(t, conn, limits)
		var callers sync.WaitGroup
		callers.Go(func() { wantEcho(t, client, strings.Repeat("x", rpcwire.MaxPayload-4)) })
		for caller := range 32 {
			callers.Go(func() {
				for i := range 30 {
					wantEcho(t, client, strings.Repeat(fmt.Sprint(caller, i), i*i*i/4))
				}
			})
		}
		callers.Wait()
		server.Close()
		if err := <-served; !errors.Is(err, net.ErrClosed) {
			t.Errorf("Serve returned %v", err)
		}
		<-client.Done()
	}
}
