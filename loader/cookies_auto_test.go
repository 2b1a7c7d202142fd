package loader

import (
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// numberedSYN differs from any with another number.
func numberedSYN(number uint32) []byte {
	const sequence = 14 + 20 + 4
	frame := synFrom(ipv4.client, cookiePort)
	binary.BigEndian.PutUint32(frame[sequence:], number*2654435761)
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
	must(t, unix.SchedGetaffinity(0, &all))
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	must(t, unix.SchedSetaffinity(0, &one))
	t.Cleanup(func() {
		must(t, unix.SchedSetaffinity(0, &all))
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
	must(t, f.host.Do(func() error {
		_, err := f.current.program.Run(&ebpf.RunOptions{Data: syn, Repeat: 6000})
		return err
	}))
	return f.answer(t, f.fresh()) != nil
}

func TestAutoAnswersOnlyUnderPressure(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	able := f.applyCookies(t, cookiePolicy(CookiesAuto))
	if f.answer(t, f.fresh()) != nil {
		t.Error("a lone SYN was answered")
	}
	if able {
		eventually(t, "a flood is answered", func() bool { return f.press(t) })
		eventually(t, "the answers stop", func() bool { return f.answer(t, f.fresh()) == nil && f.answer(t, f.fresh()) == nil })
		must(t, f.apply(cookiePolicy(CookiesNever)))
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
	eventually(t, "a flood is answered", func() bool { return f.press(t) })
	permit := f.current.maps[xdpMapCookiePermit]
	var last uint64
	must(t, permit.Lookup(uint32(0), &last))
	f.cookies.warden.stop()
	if f.press(t) {
		t.Error("a flood was answered after the warden had stopped")
	}
	must(t, permit.Put(uint32(0), last)) // as a killed one leaves it
	eventually(t, "the permit lapses", func() bool { return !f.press(t) && !f.press(t) && !f.press(t) })
}

func TestARepeatedSYNGoesToTheKernelDespiteAFlood(t *testing.T) {
	f := newFlooder(t, newCookieRig(t))
	if !f.applyCookies(t, cookiePolicy(CookiesAuto)) {
		return
	}
	const bursts, burst = 20, 500
	answered := func(first uint32) (count int) {
		for number := first; number < first+bursts*burst; number += burst {
			f.press(t)
			must(t, f.host.Do(func() error {
				for i := range uint32(burst) {
					verdict, err := f.current.program.Run(&ebpf.RunOptions{Data: numberedSYN(number + i)})
					if err != nil {
						return err
					} else if verdict == xdpTX {
						count++
					}
				}
				return nil
			}))
		}
		return count
	}
	eventually(t, "a flood is answered", func() bool { return f.press(t) })
	// A few SYNs are taken for repeats. Cookies change each minute, hence the tries.
	eventually(t, "a whole flood is answered once, and then not again", func() bool {
		first := f.sent + 1
		f.sent += bursts * burst
		return answered(first) > bursts*burst*99/100 && answered(first) == 0 && f.press(t)
	})
}
