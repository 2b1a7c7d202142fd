package rpc

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutwater/cutwater/internal/rpcwire"
)

func request[Request, Response any](id uint32, method Method[Request, Response], flags rpcwire.Flags) rpcwire.Frame {
	return rpcwire.Frame{ID: id, Method: uint32(method), Flags: flags}
}

func TestServerAnswersRecordedRequestsAsElioDid(t *testing.T) {
	valid, _ := recorded(t)
	synctest.Test(t, func(t *testing.T) {
		server := newServer(t, Limits{})
		Method[scalars, scalars](10).Handle(server, identity)
		Method[empty, empty](14).Handle(server, identity)
		Method[text, text](15).Handle(server, identity)
		Method[uint32, bool](12).Handle(server, func(ctx context.Context, _ uint32) (bool, error) {
			<-ctx.Done()
			return errors.Is(ctx.Err(), context.Canceled), nil
		})
		p := newPeer(t, dial(server))
		for _, step := range [][2]string{
			{"ping", "pong"}, {"request_scalars", "response_scalars"}, {"request_empty", "response_empty"},
			{"request_checksum_and_timeout", "response_to_checksummed_request"},
			{"request_one_way"}, {"request_to_be_cancelled"}, {"cancel", "response_after_cancel"}, {"cancel"},
			{"pong"}, {"response_checksum"}, {"error_internal"},
		} {
			if p.write(valid[step[0]]); step[1] == "" {
				p.expectSilence()
			} else {
				p.expectBytes(valid[step[1]])
			}
		}
		p.write(valid["request_unknown_method"])
		p.expectFailure(5, CodeNoMethod)
		p.send(rpcwire.Frame{ID: 6, Method: 15, Body: []byte{1}})
		p.expectFailure(6, CodeUndecodable)
	})
}

func TestBadFrameClosesEitherSideWithoutAWord(t *testing.T) {
	_, invalid := recorded(t)
	invalid["over_our_limit"] = rpcwire.Frame{Body: make([]byte, 4<<20+1)}.Append(nil)[:rpcwire.HeaderSize]
	for name, wire := range invalid {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, asServer := clientAndPeer(t, Limits{})
				for _, p := range []peer{asServer, newPeer(t, dial(newServer(t, Limits{})))} {
					p.write(wire)
					p.expectEnd()
				}
				wantCode(t, client.Ping(t.Context()), CodeClosed)
			})
		})
	}
}

func TestActiveIDClosesTheSessionButAnAnsweredOneIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(t, dial(newServer(t, Limits{MaxCalls: 1})))
		for range 1000 {
			p.send(request(0, echo, 0))
			p.expect(rpcwire.Response, 0)
		}
		p.send(request(7, hold, rpcwire.OneWay))
		p.send(rpcwire.Frame{ID: 7, Method: 999})
		p.expectEnd()
	})
}

func TestCallsBeyondTheLimitAreRefusedAndOneWayFailuresAreSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(t, dial(newServer(t, Limits{MaxCalls: 2})))
		p.send(rpcwire.Frame{ID: 1, Method: 999, Flags: rpcwire.OneWay})
		p.send(request(1, hold, 0))
		p.send(request(2, hold, rpcwire.OneWay))
		p.send(request(3, echo, rpcwire.OneWay))
		p.send(request(4, echo, 0))
		p.expectFailure(4, CodeExhausted)
		p.send(rpcwire.Frame{ID: 1, Type: rpcwire.Ping})
		p.expect(rpcwire.Pong, 1)
		p.send(rpcwire.Frame{ID: 2, Type: rpcwire.Cancel})
		p.expectSilence()
		p.send(request(4, echo, 0))
		p.expect(rpcwire.Response, 4)
	})
}

func TestTimeoutPrefixIsTheHandlersDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPeer(t, dial(newServer(t, Limits{})))
		p.send(request(1, hold, 0))
		for _, timeout := range []time.Duration{0, 1500 * time.Millisecond} {
			f, began := request(2, hold, rpcwire.HasTimeout), time.Now()
			f.Timeout = timeout
			p.send(f)
			if p.expectFailure(2, CodeTimeout); time.Since(began) != timeout {
				t.Errorf("a timeout of %v took %v", timeout, time.Since(began))
			}
		}
		p.send(rpcwire.Frame{ID: 1, Type: rpcwire.Cancel})
		p.expectFailure(1, CodeCanceled)
	})
}

func TestHandlersErrorsReachTheLogAndOnlyMeantOnesTheClient(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	synctest.Test(t, func(t *testing.T) {
		const fail = Method[string, Raw](3)
		server := newServer(t, Limits{MaxMessage: 100})
		fail.Handle(server, func(_ context.Context, how string) (Raw, error) {
			if how == "panic" {
				panic("secret panic")
			}
			return make(Raw, 101), map[string]error{
				"plain":   errors.New("secret error"),
				"meant":   fmt.Errorf("secret: %w", &Error{Code: 404, Message: "no such user"}),
				"zero":    &Error{},
				"nil":     (*Error)(nil),
				"relayed": closed(errors.New("secret address")),
			}[how]
		})
		client := newClient(t, dial(server), Limits{})
		for how, want := range map[string]string{
			"panic": "6: internal error", "plain": "6: internal error", "meant": "404: no such user", "zero": "6: ", "nil": "6: internal error",
			"relayed": "2: the connection has ended", "large": "8: a payload of 101 bytes is over the limit of 100",
		} {
			if _, err := fail.Call(t.Context(), client, how); err == nil || err.Error() != "rpc error "+want {
				t.Errorf("%s: %v", how, err)
			}
		}
	})
	if text := logged.String(); !strings.Contains(text, "secret panic") || !strings.Contains(text, "secret error") {
		t.Errorf("logged %q", text)
	}
}

func TestSessionKeepsItsSlotUntilItsHandlersReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const linger = Method[empty, empty](3)
		server := newServer(t, Limits{})
		server.MaxSessions = 1
		canceled, release := make(chan struct{}), make(chan struct{})
		linger.Handle(server, func(ctx context.Context, _ empty) (empty, error) {
			<-ctx.Done()
			close(canceled)
			<-release
			return empty{}, nil
		})
		first := newPeer(t, dial(server))
		first.send(request(1, linger, 0))
		first.conn.Close()
		<-canceled
		synctest.Wait()
		newPeer(t, dial(server)).expectEnd()
		close(release)
		synctest.Wait()
		wantEcho(t, newClient(t, dial(server), Limits{}), "admitted")
	})
}

func TestCloseCancelsAndJoinsHandlers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slow = Method[empty, empty](3)
		server := newServer(t, Limits{})
		var returned atomic.Bool
		slow.Handle(server, func(ctx context.Context, _ empty) (empty, error) {
			<-ctx.Done()
			<-time.After(time.Minute)
			returned.Store(true)
			return empty{}, nil
		})
		p := newPeer(t, dial(server))
		p.send(request(1, slow, 0))
		synctest.Wait()
		if server.Close(); !returned.Load() {
			t.Error("Close returned before the handler")
		}
		p.expectEnd()
		if _, far := net.Pipe(); !errors.Is(server.ServeConn(far), net.ErrClosed) {
			t.Error("a closed server serves")
		}
	})
}

func TestClientThatReadsNothingIsHeldBackThenDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newServer(t, Limits{})
		deaf, other := newPeer(t, dial(server)), newClient(t, dial(server), Limits{})
		_ = deaf.conn.SetWriteDeadline(time.Now().Add(time.Second))
		f := request(0, echo, 0)
		f.Body = make([]byte, 64<<10)
		for ; ; f.ID++ {
			if _, err := deaf.conn.Write(f.Append(nil)); err != nil {
				break
			}
			if synctest.Wait(); f.ID > 10 {
				t.Fatal("the server reads on while its answers pile up")
			}
		}
		wantEcho(t, other, "served")
		<-time.After(30 * time.Second)
		deaf.expectEnd()
	})
}

func TestServerPingsASilentClientThenDropsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := newPeer(t, dial(newServer(t, Limits{FrameTimeout: 35 * time.Second}))), time.Now()
		for i := range time.Duration(3) {
			p.write(request(1, echo, 0).Append(nil)[i : i+1]) // bytes that make no frame do not count
			if p.expect(rpcwire.Ping, 0); time.Since(began) != (i+1)*10*time.Second {
				t.Errorf("a ping after %v", time.Since(began))
			}
		}
		<-time.After(5 * time.Second)
		p.expectEnd()
	})
}

func TestMistakenHandlersPanicAtOnce(t *testing.T) {
	for want, register := range map[string]func(*Server){
		"handler already": func(s *Server) { echo.Handle(s, identity) },
		"no fixed width":  func(s *Server) { Method[int, int](3).Handle(s, identity) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("panic: %s", got)
				}
			}()
			register(newServer(t, Limits{}))
		})
	}
}
