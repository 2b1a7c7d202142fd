package upstream

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/userspace/internal/config"
)

// A fork is a server with two ways to it, whose origins answer "r" and "t". The farm dials both by TCP.
type fork struct {
	*farm
	rdmaFails, rdmaHangs, tcpFails atomic.Bool
	tcpHangsOnce                   atomic.Bool
	rdmaDials                      atomic.Int64
}

func newFork(t *testing.T) *fork {
	server := naming(t, "r", 1)
	server.Address.Network, server.Fallback = config.RDMA, naming(t, "t", 1).Address.Address
	f := &fork{farm: newFarm(t, of(server))}
	f.beforeDial = func(ctx context.Context, address string) (string, error) {
		if address == server.Fallback {
			if f.tcpHangsOnce.Swap(false) {
				<-ctx.Done()
				return "", ctx.Err()
			}
			if f.tcpFails.Load() {
				return "", errors.New("no route")
			}
			return address, nil
		}
		f.rdmaDials.Add(1)
		if f.rdmaHangs.Load() {
			<-ctx.Done()
			return "", ctx.Err()
		}
		if f.rdmaFails.Load() {
			return "", errors.New("no device")
		}
		return address, nil
	}
	return f
}

func (f *fork) want(bodies, transport, cause string) {
	f.Helper()
	if got := f.ask(len(bodies)); got != bodies {
		f.Errorf("the answers are %q, want %q", got, bodies)
	}
	if got := f.server(0); got.Transport != transport || got.Fallback != cause || !got.Healthy {
		f.Errorf("got %+v, want %s because of %q", got, transport, cause)
	}
	if warnings := f.pools.Warnings(); (len(warnings) == 1) != (cause != "") {
		f.Errorf("the warnings are %v", warnings)
	}
}

func TestAFallbackServesUntilRDMAWorksAgain(t *testing.T) {
	f := newFork(t)
	f.rdmaFails.Store(true)
	f.want("ttt", "tcp", "no device")
	held := f.begin(Call{})
	f.want("t", "tcp", "no device")
	if dials, failures := f.rdmaDials.Load(), f.server(0).Failures; dials != 1 || failures != 0 {
		t.Errorf("requests tried RDMA %d times, and %d failed", dials, failures)
	}

	f.rdmaFails.Store(false)
	f.sweep(1)
	must.Eventually(t, "the return to RDMA", func() bool { return f.logged("back on RDMA") == 1 })
	if body := f.finish(held); body != "t" {
		t.Errorf("the request in flight got %q", body)
	}
	dials := f.dials.Load()
	f.want("rrr", "rdma", "")
	if dials = f.dials.Load() - dials; dials != 1 || f.logged("falls back") != 1 {
		t.Errorf("three requests dialed %d times; the log is\n%s", dials, f.log.String())
	}
}

func TestASilentFabricLeavesTimeForTheFallback(t *testing.T) {
	f := newFork(t)
	f.rdmaHangs.Store(true)
	if body := f.finish(f.begin(Call{ConnectTimeout: 2 * time.Second})); body != "t" {
		t.Errorf("got %q", body)
	}
}

func TestAFailingFallbackSendsRequestsBackToRDMA(t *testing.T) {
	f := newFork(t)
	f.rdmaFails.Store(true)
	f.tcpFails.Store(true)
	if err := f.fail(post("/")).Error(); !strings.Contains(err, "no device") || !strings.Contains(err, "no route") {
		t.Errorf("%q does not give both causes", err)
	}
	f.rdmaFails.Store(false)
	f.want("rr", "rdma", "")
}

func TestAClientThatLeavesCausesNoFallback(t *testing.T) {
	f := newFork(t)
	f.rdmaHangs.Store(true)
	ctx, leave := context.WithCancel(t.Context())
	leave()
	if _, err := f.group.Connect(&tcpClient{ctx: ctx}, Call{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	f.rdmaHangs.Store(false)
	f.want("r", "rdma", "")
}

func TestASlowFallbackGetsTheRestOfTheConnectTimeout(t *testing.T) {
	f := newFork(t)
	f.rdmaFails.Store(true)
	f.tcpFails.Store(true)
	_ = f.fail(post("/")) // starts the detour, and leaves no connection to reuse
	f.tcpFails.Store(false)
	f.tcpHangsOnce.Store(true)
	if body := f.finish(f.begin(Call{ConnectTimeout: time.Minute})); body != "t" {
		t.Errorf("got %q", body)
	}
}
