//go:build vm

package verbs

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
)

func TestConnectFailsWhenAcceptedAfterItsQueuePairClosed(t *testing.T) {
	client, request, result := dial(t, listen(t), "")
	must.Succeed(t, client.Close())
	server := newSide(t, request)
	go func() { _ = request.Accept(server.ctx, nil) }() // it is never confirmed
	if err := <-result; !errors.Is(err, net.ErrClosed) {
		t.Errorf("Connect returned %v", err)
	}
}

func TestPostedRegionOutlivesAWaiterThatLeft(t *testing.T) {
	client, server := connect(t)
	must.Succeed(t, server.PostReceive(Receive{Segments: server.part(0, 8)}))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := server.completions.Wait(ctx, make([]Completion, 1))
	wantError(t, err, context.DeadlineExceeded)
	wantError(t, server.region.Close(), ErrBusy)

	client.do(Send{Inline: []byte("late")}, 4)
	server.expect(Completion{Op: OpReceive, Length: 4})
	server.holds(0, "late")
	must.Succeed(t, server.region.Close())
}

func TestIdleWaitDoesNotPoll(t *testing.T) {
	client, server := connect(t)
	var looks atomic.Int32
	queue := server.completions
	queue.attempt = func(descriptor uintptr) bool {
		looks.Add(1)
		return queue.pollOrArm(descriptor)
	}
	must.Succeed(t, server.PostReceive(Receive{}))
	sent := make(chan error, 1)
	time.AfterFunc(500*time.Millisecond, func() { sent <- client.PostSend(Send{}) })
	server.expect(Completion{Op: OpReceive})
	must.Succeed(t, <-sent)
	if count := looks.Load(); count > 3 {
		t.Errorf("looked at the queue %d times for one completion", count)
	}
}

func TestConcurrentPostersAndWaitersLoseNothing(t *testing.T) {
	client, server := connect(t)
	const each = 50
	var group sync.WaitGroup
	var sum atomic.Uint64
	for worker := range uint64(4) {
		group.Go(func() {
			var completions [1]Completion
			for range each {
				err := client.PostSend(Send{ID: worker, Op: OpFetchAndAdd, Add: 1, Segments: client.part(8*int(worker), 8), Remote: server.region.Remote()})
				if err == nil {
					_, err = client.completions.Wait(client.ctx, completions[:])
				}
				if err = errors.Join(err, completions[0].Err()); err != nil {
					t.Error(err)
					return
				}
				sum.Add(completions[0].ID)
			}
		})
	}
	group.Wait()
	if sum.Load() != each*(1+2+3) || server.memory[0] != 4*each {
		t.Errorf("the IDs add up to %d, and the counter is %d", sum.Load(), server.memory[0])
	}
}

func TestNothingClosesBeforeWhatNeedsIt(t *testing.T) {
	client, _ := connect(t)
	must.Succeed(t, client.PostReceive(Receive{Segments: client.part(0, 8)}))
	wantError(t, client.completions.Close(), ErrBusy)
	wantError(t, client.region.Close(), ErrBusy)
	must.Succeed(t, client.Close())
	wantError(t, client.PostSend(Send{}), net.ErrClosed)
	if count, err := client.completions.Poll(make([]Completion, 1)); count != 0 || err != nil {
		t.Errorf("a closed pair left %d completions, %v", count, err)
	}
	must.Succeed(t, client.region.Close())
	must.Succeed(t, client.completions.Close())
}

func TestDomainReportsWhatItCouldNotDestroy(t *testing.T) {
	client, _ := connect(t)
	client.region.hold()
	err := client.domain.Close()
	wantError(t, err, ErrBusy)
	client.region.release()
	must.Succeed(t, client.domain.Close())
}

func TestClosingWakesWaitersAndLeavesNothingOpen(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must.Succeed(t, err)
		return len(entries)
	}
	cycle := func(t *testing.T) {
		client, _ := connect(t)
		listener := listen(t)
		must.Succeed(t, client.PostReceive(Receive{Segments: client.part(0, 8)}))
		idle := closing(client.domain.NewCompletionQueue(1))(t)
		woken := make(chan error, 3)
		go func() { _, err := idle.Wait(client.ctx, make([]Completion, 1)); woken <- err }()
		go func() { _, err := listener.Next(client.ctx); woken <- err }()
		go func() { woken <- client.endpoint.Wait(client.ctx) }()
		must.Eventually(t, "the waits to begin", func() bool {
			return len(idle.waiter.turn)+len(listener.waiter.turn)+len(client.endpoint.waiter.turn) == 3
		})
		must.Succeed(t, errors.Join(client.domain.Close(), client.endpoint.Close(), listener.Close()))
		for range cap(woken) {
			wantError(t, <-woken, net.ErrClosed)
		}
		_, err := client.domain.Allocate(1, LocalOnly)
		wantError(t, err, net.ErrClosed)
	}
	t.Run("first", cycle) // librdmacm keeps the device open from here on
	before := descriptors()
	t.Run("second", cycle)
	if after := descriptors(); after != before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestOverflowIsReportedByTheDevice(t *testing.T) {
	client, request, result := dial(t, listen(t), "")
	domain := closing(request.NewDomain())(t)
	small, err := domain.NewCompletionQueue(1)
	must.Succeed(t, err)
	server := newSideIn(t, domain, request, QueuePairConfig{SendCompletions: small, ReceiveDepth: depth})
	must.Succeed(t, errors.Join(server.PostReceive(make([]Receive, depth)...), request.Accept(server.ctx, nil), <-result))
	must.Succeed(t, client.PostSend(make([]Send, depth)...))
	must.Eventually(t, "the device's event", func() bool { return small.fault.get() != nil })
	for err == nil {
		_, err = small.Wait(server.ctx, make([]Completion, 1))
	}
	wantError(t, err, faults[ibvEventCQErr])
}

// These events cannot be caused at will, so they are handed in where the device's would be.
func TestDeviceEventsReachThePairAndWakeTheWaiter(t *testing.T) {
	client, server := connect(t)
	device := server.domain.device
	device.dispatch(ibvAsyncEvent{server.handle, ibvEventQPAccessErr})
	wantError(t, server.Err(), faults[ibvEventQPAccessErr])
	must.Succeed(t, client.Err())

	woken := make(chan error)
	go func() { _, err := client.completions.Wait(client.ctx, make([]Completion, 1)); woken <- err }()
	must.Eventually(t, "the wait to begin", func() bool { return len(client.completions.waiter.turn) == 1 })
	device.dispatch(ibvAsyncEvent{eventType: ibvEventDeviceFatal})
	wantError(t, <-woken, ErrDeviceRemoved)
}

func TestSizesBeyondTheDeviceAreNamed(t *testing.T) {
	client, server := connect(t)
	domain := client.domain
	_, err := domain.Allocate(0, LocalOnly)
	wantError(t, err, ErrInvalid, "size")
	_, err = domain.NewCompletionQueue(domain.Device().MaxCompletions + 1)
	wantError(t, err, ErrInvalid, "size")
	config := QueuePairConfig{SendCompletions: client.completions, SendDepth: 1 << 30, ReceiveDepth: 1}
	_, err = domain.NewQueuePair(client.endpoint, config)
	wantError(t, err, ErrInvalid, "SendDepth")
	config.SendDepth = 1
	_, err = domain.NewQueuePair(client.endpoint, config)
	wantError(t, err, ErrInvalid, "has had a queue pair")
	_, err = server.domain.NewQueuePair(client.endpoint, config)
	wantError(t, err, ErrInvalid, "own domain")
}

func TestSoftRoCERefusesADMABuf(t *testing.T) {
	client, _ := connect(t)
	descriptor, err := unix.MemfdCreate("buffer", unix.MFD_CLOEXEC)
	must.Succeed(t, err)
	defer unix.Close(descriptor)
	_, err = client.domain.RegisterDMABuf(descriptor, 0, 4096, RemoteRead)
	wantError(t, err, errors.ErrUnsupported, "rxe0")
	_, err = client.domain.RegisterDMABuf(-1, 0, 4096, RemoteRead)
	wantError(t, err, ErrInvalid)
}

func TestTooLittleLockableMemoryIsNamed(t *testing.T) {
	client, _ := connect(t)
	var limit unix.Rlimit
	must.Succeed(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	must.Succeed(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 512 << 10, Max: limit.Max}))
	defer func() { must.Succeed(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)) }()
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread loses its exemption from the limit
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0])
		if err == nil {
			_, err = client.domain.Allocate(1<<20, LocalOnly)
		}
		result <- err
	}()
	wantError(t, <-result, ErrLockedMemory, "512 KiB", "LimitMEMLOCK")
}
