//go:build !race

package web

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"unsafe"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/protocols/message"
	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/proxy/accesslog"
	"github.com/cutwater/cutwater/userspace/internal/proxy/routing"
)

const (
	manyWorkers = 64
	lineSize    = 64
	// fewWorkers may meet by chance, in the limits' table or at the edges of their connections' memory.
	fewWorkers = 4
)

// The test compares all memory that the routes can reach before and after each worker's request. It
// cannot see a package's variables, or a write that is undone, as a lock's is: a mutex profile shows those.
func TestRequestsChangeNoCacheLineThatWorkersShare(t *testing.T) {
	if shared := sharedLines(t, "hash"); len(shared) > 0 {
		t.Errorf("many workers write to %q", shared)
	}
	if shared := sharedLines(t, "least_requests"); !strings.Contains(fmt.Sprint(shared), "upstream.load") {
		t.Errorf("the servers' loads are shared by their nature, but only %q were found", shared)
	}
}

// sharedLines names the types on the cache lines that more than a few workers change.
func sharedLines(t *testing.T, balance string) (shared []string) {
	synctest.Test(t, func(t *testing.T) { // its clock stands still, so no flush or sweep comes between
		e := startPipedEdge(t, balance)
		serve := func(worker int) {
			w, r := new(recorder), streamTo("example.com", "/")
			r.Peer = &message.Peer{
				Remote:  netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 18, 1, byte(worker)}), 1),
				Context: context.WithValue(t.Context(), workerKey{}, worker),
			}
			e.Serve(w, r)
			expect(t, "the status", w.status, http.StatusOK)
			synctest.Wait()
		}
		for turn := range 2 * manyWorkers {
			serve(turn / 2)
		}
		watched, writers := watchedMemory{}, map[uintptr]int{}
		watched.follow(reflect.ValueOf(e.table.Load()))
		for worker := range manyWorkers {
			serve(worker)
			for line, owner := range watched.changes() {
				if writers[line]++; writers[line] == fewWorkers+1 {
					shared = append(shared, owner.String())
				}
			}
		}
	})
	return shared
}

type workerKey struct{}

// startPipedEdge has no engine. It limits, logs and measures requests to two servers.
func startPipedEdge(t *testing.T, balance string) *edge {
	e := &edge{t: t, log: accesslog.New(slog.New(slog.DiscardHandler))}
	e.router = New(routing.New(routing.Host{
		Sources: e, Log: e.log,
		Worker: func(ctx context.Context) int { return ctx.Value(workerKey{}).(int) },
		Dial: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				for w := newWire(far); w.request() != nil; {
					w.send(okReply)
				}
			}()
			return near, nil
		},
	}))
	t.Cleanup(e.log.Close)
	t.Cleanup(e.router.shared.Close)
	sink := must.Get(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer sink.Close()
	must.Succeed(t, e.log.Configure(config.AccessLog{Path: os.DevNull}, sink))
	e.workers = manyWorkers
	e.load(`[{limit: {requests: 100/s}, proxy: app}]
upstreams: {app: {servers: ["http://198.18.0.1", "http://198.18.0.2"], balance: %s}}`+metricsOn, balance)
	return e
}

// watchedMemory has a copy of each region as it was last seen.
type watchedMemory map[region][]byte

type region struct {
	start unsafe.Pointer
	size  uintptr
	owner reflect.Type
}

func (r region) bytes() []byte { return unsafe.Slice((*byte)(r.start), r.size) }

func (m watchedMemory) add(r region) (isNew bool) {
	if _, known := m[r]; known || r.start == nil {
		return false
	}
	m[r] = bytes.Clone(r.bytes())
	return true
}

// follow adds all that v leads to.
func (m watchedMemory) follow(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && m.add(region{v.UnsafePointer(), v.Type().Elem().Size(), v.Type()}), kind == reflect.Interface:
		m.follow(v.Elem())
	case kind == reflect.Slice && m.add(region{v.UnsafePointer(), uintptr(v.Cap()) * v.Type().Elem().Size(), v.Type()}), kind == reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() >= reflect.Array; i++ { // the earlier kinds are numbers
			m.follow(v.Index(i))
		}
	case kind == reflect.Map:
		for entry := v.MapRange(); entry.Next(); {
			m.follow(entry.Value())
		}
	case kind == reflect.Struct && v.Type().PkgPath() == "sync/atomic" && strings.HasPrefix(v.Type().Name(), "Pointer["):
		target := v.Field(0).Type().Elem().Elem() // that field is a [0]*T
		m.follow(reflect.NewAt(target, v.FieldByName("v").UnsafePointer()))
	case kind == reflect.Struct && v.Type().PkgPath() != "testing":
		for i := range v.NumField() {
			m.follow(v.Field(i))
		}
	}
}

// changes returns the cache lines that differ from the copies, and brings those up to date.
func (m watchedMemory) changes() map[uintptr]reflect.Type {
	lines := map[uintptr]reflect.Type{}
	for r, last := range m {
		now := r.bytes()
		for from := 0; from < len(now); from += 1 << 12 {
			to := min(from+1<<12, len(now))
			if bytes.Equal(now[from:to], last[from:to]) {
				continue
			}
			for i := from; i < to; i++ {
				if now[i] != last[i] {
					lines[(uintptr(r.start)+uintptr(i))/lineSize], last[i] = r.owner, now[i]
				}
			}
		}
	}
	return lines
}
