package loader

import (
	"encoding/binary"
	"runtime"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/testhost"
)

func numberedSYN(number uint32) []byte {
	const sequence = 14 + 20 + 4
	frame := synFrom(ipv4.client, cookiePort)
	binary.BigEndian.PutUint32(frame[sequence:], number)
	return frame
}

// flooder keeps the test on one CPU, since pressure is measured on each.
type flooder struct {
	rig
	sent uint32
}

func newFlooder(t *testing.T, r rig) *flooder {
	f := &flooder{rig: r}
	var all, one unix.CPUSet
	runtime.LockOSThread()
	must.Succeed(t, unix.SchedGetaffinity(0, &all))
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	must.Succeed(t, unix.SchedSetaffinity(0, &one))
	t.Cleanup(func() {
		must.Succeed(t, unix.SchedSetaffinity(0, &all))
		runtime.UnlockOSThread()
	})
	return f
}

func (f *flooder) fresh() []byte {
	f.sent++
	return numberedSYN(f.sent)
}

// press builds pressure, and says whether a new SYN is then answered.
func (f *flooder) press(t *testing.T) bool {
	syn := synFrom(ipv4.bystander, cookiePort)
	syn[14+20+13] |= 1 // FIN, or the first answer would change the frame for the other runs
	var verdict uint32 // not the counters, to which an attached interface's own traffic adds
	must.Succeed(t, f.host.Do(func() (err error) {
		if _, err = f.current.program.Run(&ebpf.RunOptions{Data: syn, Repeat: 6000}); err == nil {
			verdict, err = f.current.program.Run(&ebpf.RunOptions{Data: f.fresh()})
		}
		return err
	}))
	return verdict == xdpTX
}

// send stops early rather than outlast the pressure.
func (f *flooder) send(t *testing.T, first, most uint32) (sent, answered uint32) {
	f.press(t)
	must.Succeed(t, f.host.Do(func() error {
		for start := time.Now(); sent < most && time.Since(start) < time.Second; sent++ {
			verdict, err := f.current.program.Run(&ebpf.RunOptions{Data: numberedSYN(first + sent)})
			if err != nil {
				return err
			} else if verdict == xdpTX {
				answered++
			}
		}
		return nil
	}))
	return sent, answered
}

func TestAutoAnswersOnlyUnderPressure(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	able := f.applyCookies(t, cookiePolicy(CookiesAuto))
	if f.answer(t, f.fresh()) != nil {
		t.Error("a lone SYN was answered")
	}
	if able {
		must.Eventually(t, "a flood is answered", func() bool { return f.press(t) })
		must.Eventually(t, "the answers stop", func() bool { return f.answer(t, f.fresh()) == nil })
		must.Succeed(t, f.apply(cookiePolicy(CookiesNever)))
	}
	if f.press(t) {
		t.Error("a flood was answered with cookies off")
	}
}

func TestAutoAnswersOnlyWhileTheWardenLives(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	if !f.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	must.Eventually(t, "a flood is answered", func() bool { return f.press(t) })
	permit := f.current.maps[xdpMapCookiePermit]
	var last uint64
	must.Succeed(t, permit.Lookup(uint32(0), &last))
	f.cookies.warden.stop()
	if f.press(t) {
		t.Error("a flood was answered after the warden had stopped")
	}
	must.Succeed(t, permit.Put(uint32(0), last)) // as a killed one leaves it
	must.Eventually(t, "the permit lapses", func() bool { return !f.press(t) })
}

// acceptors counts the programs on the interface's tcx ingress.
func (r rig) acceptors(t *testing.T) (count int) {
	index := device(t, r.host, testhost.NIC).Attrs().Index
	must.Succeed(t, r.host.Do(func() error {
		found, err := link.QueryPrograms(link.QueryOptions{Target: index, Attach: ebpf.AttachTCXIngress})
		if err == nil {
			count = len(found.Programs)
		}
		return err
	}))
	return count
}

func TestAnInterfaceCanBeAttachedDuringAFlood(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	if !f.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	must.Eventually(t, "a flood is answered", func() bool { return f.press(t) })
	f.mustAttach(t, testhost.NIC, Generic)
	must.Succeed(t, f.CookieProblem())
	must.Eventually(t, "the flood is answered again", func() bool { return f.press(t) })
	if count := f.acceptors(t); count != 1 {
		t.Errorf("%d programs accept cookies", count)
	}
}

func TestDetachAllDuringAFloodLeavesNoAcceptor(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	if !f.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	must.Eventually(t, "the unfiltered interface accepts cookies", func() bool { return f.press(t) && f.acceptors(t) == 1 })
	must.Succeed(t, f.host.Do(f.DetachAll))
	must.Eventually(t, "no program is left", func() bool { return f.acceptors(t) == 0 })
}

func TestARepeatedSYNGoesToTheKernelDespiteAFlood(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	if !f.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	// Cookies change each minute, hence the tries.
	must.Eventually(t, "a whole flood is answered once, and then not again", func() bool {
		if !f.press(t) {
			return false
		}
		const most = 300_000 // several to a bucket; a slow machine sends fewer
		first := f.sent + 1
		f.sent += most
		sent, answered := f.send(t, first, most)
		_, again := f.send(t, first, sent)
		return answered > sent*99/100 && again == 0 && f.press(t)
	})
}
