package loader

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/loader/internal/netfilter"
)

const (
	glanceInterval = 10 * time.Millisecond // for what is cheap to check and announces no change
	surveyInterval = time.Second
	permitLifetime = 2 * time.Second
	// After an alarm XDP may answer for 2.25 s, and a cookie is good for two minutes.
	floodAftermath = 123 * time.Second
)

// cookieTerms is what the warden needs to know of the policy and the attachments.
type cookieTerms struct {
	auto     bool
	ports    []netfilter.Ports
	sysctls  []string     // that must stay on
	filtered map[int]Mode // the interfaces with a pinned acceptor, by index
}

func (p Policy) cookieTerms() cookieTerms {
	terms := cookieTerms{auto: cookieModes[p.SYNCookies] == xdpCookieModeCOOKIES_AUTO}
	granted := slices.DeleteFunc([]string{timestampsSysctl, windowScalingSysctl, sackSysctl}, isTurnedOff)
	terms.sysctls = slices.Concat(cookieSysctls, granted)
	for _, service := range p.Services {
		terms.ports = append(terms.ports, netfilter.Ports{First: service.Port(), Last: service.Port()})
	}
	for _, steered := range p.Steered {
		terms.ports = append(terms.ports, netfilter.Ports{First: steered.Ports.First, Last: steered.Ports.Last})
	}
	return terms
}

// cookieWarden gives the permit without which CookiesAuto answers no SYN. A client whose
// ACK is refused never sends its SYN again, so what would refuse it must be known first.
// The warden sleeps until XDP raises the alarm, and its permit soon lapses if it dies.
// It never takes the Datapath's mutex, which a long Apply would hold.
type cookieWarden struct {
	acceptor *ebpf.Program
	permit   *ebpf.Map
	alarms   *ringbuf.Reader
	cancel   context.CancelFunc
	running  sync.WaitGroup

	alarmed   chan struct{}
	lastAlarm atomic.Int64 // on the monotonic clock
	terms     atomic.Pointer[cookieTerms]
	found     atomic.Pointer[error]
}

// briefWarden starts the warden if need be, and tells it the present terms.
func (d *Datapath) briefWarden() (err error) {
	terms := d.cookies.wanted
	terms.filtered = map[int]Mode{}
	for _, nic := range d.nics {
		if nic.tcx != nil {
			terms.filtered[nic.index()] = nic.mode
		}
	}
	if d.cookies.warden != nil {
		d.cookies.warden.terms.Store(&terms)
	} else if terms.auto {
		d.cookies.warden, err = startWarden(d.current, d.cookies.acceptor, &terms)
	}
	return err
}

func startWarden(g *generation, acceptor *ebpf.Program, terms *cookieTerms) (_ *cookieWarden, err error) {
	w := &cookieWarden{acceptor: acceptor, alarmed: make(chan struct{}, 1)}
	w.terms.Store(terms)
	if w.permit, err = g.maps[xdpMapCookiePermit].Clone(); err != nil {
		return nil, err
	}
	if w.alarms, err = ringbuf.NewReader(g.maps[xdpMapSynAlarms]); err != nil {
		return nil, errors.Join(fmt.Errorf("listen for SYN floods: %w", err), w.permit.Close())
	}
	namespace, err := netns.Get()
	if err != nil {
		return nil, errors.Join(err, w.alarms.Close(), w.permit.Close())
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	w.running.Go(w.listen)
	w.running.Go(func() {
		defer namespace.Close()
		err := joinNamespace(namespace)
		if err != nil {
			w.conclude(err)
			return
		}
		w.run(ctx)
	})
	return w, nil
}

// joinNamespace moves this goroutine for the rest of its life, unless the process is there already.
func joinNamespace(namespace netns.NsHandle) error {
	present, err := netns.Get()
	if err != nil {
		return err
	}
	defer present.Close()
	if present.Equal(namespace) {
		return nil
	}
	runtime.LockOSThread()
	return netns.Set(namespace)
}

func (w *cookieWarden) stop() {
	if w == nil {
		return
	}
	w.cancel()
	w.alarms.Close()
	w.running.Wait()
	w.permit.Close()
}

// obstacle says why a present or recent flood is left to the kernel.
func (w *cookieWarden) obstacle() error {
	if w == nil || w.found.Load() == nil {
		return nil
	}
	return *w.found.Load()
}

func (w *cookieWarden) listen() {
	for alarm := new(ringbuf.Record); w.alarms.ReadInto(alarm) == nil; {
		w.lastAlarm.Store(int64(binary.NativeEndian.Uint64(alarm.RawSample)))
		nudge(w.alarmed)
	}
}

func nudge(waiter chan<- struct{}) {
	select {
	case waiter <- struct{}{}:
	default:
	}
}

func (w *cookieWarden) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-w.alarmed:
			if err := w.guardFlood(ctx); err != nil {
				w.conclude(fmt.Errorf("watch for changes of rules and interfaces: %w", err))
			}
		}
	}
}

// inFlood is false for an alarm that waited long for a daemon to read it.
func (w *cookieWarden) inFlood() bool {
	return monotonicNow() < time.Duration(w.lastAlarm.Load())+floodAftermath
}

// guardFlood keeps the permit true to the host's state until the flood's last cookie has expired.
func (w *cookieWarden) guardFlood(ctx context.Context) error {
	strays := strayAcceptors{}
	defer strays.close()
	defer w.found.Store(nil)
	defer w.revoke()

	changed := make(chan struct{}, 1)
	for protocol, groups := range map[int]uint32{
		unix.NETLINK_ROUTE:     unix.RTMGRP_LINK | unix.RTMGRP_TC,
		unix.NETLINK_NETFILTER: 1 << (unix.NFNLGRP_NFTABLES - 1),
	} {
		events, err := subscribe(protocol, groups)
		if errors.Is(err, unix.EPROTONOSUPPORT) {
			continue // a kernel without nftables
		} else if err != nil {
			return err
		}
		defer events.Close()
		w.running.Go(func() { relay(events, changed) })
	}

	glances := time.NewTicker(glanceInterval)
	defer glances.Stop()
	var surveyed *cookieTerms
	var surveyedAt time.Time
	var finding error
	for w.inFlood() {
		terms := w.terms.Load()
		if terms != surveyed || time.Since(surveyedAt) > surveyInterval {
			finding = terms.survey(w.acceptor, strays)
			surveyed, surveyedAt = terms, time.Now()
		}
		if finding != nil {
			w.conclude(finding)
		} else if len(changed) == 0 { // or the survey is already out of date
			w.conclude(terms.glance())
		}
		select {
		case <-ctx.Done():
			return nil
		case <-glances.C:
		case <-changed:
			w.revoke()
			surveyed = nil
		}
	}
	return nil
}

// conclude renews the permit if there is no obstacle, and otherwise ends it.
func (w *cookieWarden) conclude(obstacle error) {
	if obstacle == nil {
		obstacle = w.permit.Put(uint32(0), uint64(monotonicNow()+permitLifetime))
	} else {
		w.revoke()
	}
	w.found.Store(&obstacle)
}

func (w *cookieWarden) revoke() {
	_ = w.permit.Put(uint32(0), uint64(0)) // it would lapse anyway
}

// monotonicNow is the clock that bpf_ktime_get_coarse_ns follows, a tick behind at most.
func monotonicNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	return time.Duration(now.Nano())
}

func subscribe(protocol int, groups uint32) (*os.File, error) {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return nil, errors.Join(err, unix.Close(socket))
	}
	return os.NewFile(uintptr(socket), "netlink events"), nil
}

// relay ends when events is closed. An event is only a cue to look, so its content and lost ones do not matter.
func relay(events *os.File, changed chan<- struct{}) {
	for {
		if _, err := events.Read(make([]byte, 1)); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
		nudge(changed)
	}
}
