package main

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/internal/netlab"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

// burst is three full polls, and leaves room in a veth's ring of 256.
const burst = 192

const (
	xdpDrop = 1
	xdpPass = 2
)

var realTime = &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1, Flags: unix.SCHED_FLAG_RESET_ON_FORK}

// wire carries frames to a receiver, and meters what they cost it:
//
//	packet socket → feed ⇒ relay → XDP_REDIRECT → senderNIC ⇒ nic
//
// Through the relay they arrive as a driver's do, with no socket buffer built
// yet. The receiver's work all runs on its NIC's own kernel thread.
type wire struct {
	receiver, sender *netlab.Host
	nic, senderNIC   string
	socket           int
	poller           procfs.Proc
}

func newWire(t rig.T) *wire { return newWireCounting(t, dropSYNACKs) }

// newWireCounting takes the sender's program, which drops the frames that returned is to count.
func newWireCounting(t rig.T, counted asm.Instructions) *wire {
	// A poller is found by its NIC's name, among those of every namespace.
	name := fmt.Sprintf("%06x", rand.N(1<<24))
	w := &wire{receiver: newHost(t), sender: newHost(t), nic: "r" + name, senderNIC: "s" + name}
	shell(t, w.sender, "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6") // or it would send packets of its own
	must.Succeed(t, netlab.Connect(netlab.End{Host: w.sender, NIC: "feed"}, netlab.End{Host: w.sender, NIC: "relay"}))
	must.Succeed(t, netlab.Connect(netlab.End{Host: w.sender, NIC: w.senderNIC}, netlab.End{
		Host: w.receiver, NIC: w.nic,
		Addresses: []netip.Prefix{netip.PrefixFrom(receiverIPv4, 16), netip.PrefixFrom(receiverIPv6, 64)},
	}))
	shell(t, w.receiver, `ip link set %[1]s address %[2]s
		ip neighbour add 198.18.0.2 lladdr %[3]s dev %[1]s
		ip route add %[4]s via 198.18.0.2`, w.nic, receiverMAC, senderMAC, clients)

	attach(t, w.sender, "relay",
		asm.Mov.Imm(asm.R1, int32(indexOf(t, w.sender, w.senderNIC))),
		asm.Mov.Imm(asm.R2, 0),
		asm.FnRedirect.Call(),
		asm.Return())
	attach(t, w.sender, w.senderNIC, counted...)
	startPoller(t, w.sender, w.senderNIC) // or the receiver would pay for taking its own answers
	w.poller = startPoller(t, w.receiver, w.nic)

	must.Succeed(t, w.sender.Do(func() (err error) {
		w.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		return err
	}))
	t.Cleanup(func() { unix.Close(w.socket) })
	must.Succeed(t, unix.Bind(w.socket, &unix.SockaddrLinklayer{Ifindex: indexOf(t, w.sender, "feed")}))
	return w
}

// serverMark is the fifth byte of the MAC addresses of a balancer's servers, and of no other.
const serverMark = 1

var (
	dropSYNACKs       = dropIfByte(14+20+13, flagSYN|flagACK) // IPv4 only
	dropServersFrames = dropIfByte(4, serverMark)
)

func dropIfByte(offset, value int32) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Imm(asm.R0, xdpPass),
		asm.LoadMem(asm.R2, asm.R1, 0, asm.Word), // data
		asm.LoadMem(asm.R3, asm.R1, 4, asm.Word), // data_end
		asm.Add.Imm(asm.R2, offset+1),
		asm.JGT.Reg(asm.R2, asm.R3, "end"),
		asm.LoadMem(asm.R2, asm.R2, -1, asm.Byte),
		asm.JNE.Imm(asm.R2, value, "end"),
		asm.Mov.Imm(asm.R0, xdpDrop),
		asm.Return().WithSymbol("end"),
	}
}

// returned counts the answers, or the forwarded frames, that have reached the sender.
func (w *wire) returned(t rig.T) uint64 { return xdpDrops(t, w.sender, w.senderNIC) }

func attach(t rig.T, host *netlab.Host, nic string, instructions ...asm.Instruction) {
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.XDP, Instructions: instructions})
	must.Succeed(t, err)
	defer program.Close()
	options := link.XDPOptions{Program: program, Interface: indexOf(t, host, nic), Flags: link.XDPDriverMode}
	must.Succeed(t, host.Do(func() error {
		attached, err := link.AttachXDP(options)
		if err == nil {
			t.Cleanup(func() { attached.Close() })
		}
		return err
	}))
}

// startPoller gives the NIC a thread of its own, on this process's CPU.
func startPoller(t rig.T, host *netlab.Host, nic string) procfs.Proc {
	shell(t, host, "mount -t sysfs sysfs /sys; echo 1 >/sys/class/net/%s/threaded", nic)
	var own unix.CPUSet
	must.Succeed(t, unix.SchedGetaffinity(0, &own))
	all, err := procfs.AllProcs()
	must.Succeed(t, err)
	for _, process := range all {
		if name, _ := process.Comm(); strings.HasPrefix(name, "napi/"+nic+"-") {
			must.Succeed(t, unix.SchedSetaffinity(process.PID, &own))
			must.Succeed(t, unix.SchedSetAttr(process.PID, realTime, 0))
			return process
		}
	}
	t.Fatalf("%s has no thread in sight: run outside any PID namespace", nic)
	return procfs.Proc{}
}

// busy is the receiver's CPU time so far.
func (w *wire) busy(t rig.T) time.Duration {
	used, err := w.poller.Schedstat()
	must.Succeed(t, err)
	return time.Duration(used.RunningNanoseconds)
}

// send sends a burst, and more while more says so. It returns the number of frames.
func (w *wire) send(t rig.T, kind packet, source func() netip.Addr, more func() bool) (sent uint64) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var frames [burst][]byte
	vectors := make([]unix.Iovec, burst)
	messages := make([]struct { // struct mmsghdr
		header unix.Msghdr
		_      uint32
	}, burst)
	for ; sent == 0 || more(); sent += burst {
		for i := range frames {
			frames[i] = kind(frames[i][:0], source())
			vectors[i] = unix.Iovec{Base: &frames[i][0], Len: uint64(len(frames[i]))}
			messages[i].header = unix.Msghdr{Iov: &vectors[i], Iovlen: 1}
		}
		// At the poller's priority this thread fills the ring undisturbed, and
		// below it waits until the ring is empty. So each wake-up is shared by a
		// whole burst, as in a flood, and no frame is lost.
		must.Succeed(t, unix.SchedSetAttr(0, realTime, 0))
		taken, _, errno := unix.RawSyscall6(unix.SYS_SENDMMSG, uintptr(w.socket), uintptr(unsafe.Pointer(&messages[0])), burst, 0, 0, 0)
		must.Succeed(t, unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL}, 0))
		if taken != burst {
			t.Fatalf("sent %d frames of %d: %v", int(taken), burst, errno)
		}
	}
	return sent
}

// lasting is true for that long.
func lasting(length time.Duration) func() bool {
	end := time.Now().Add(length)
	return func() bool { return time.Now().Before(end) }
}
