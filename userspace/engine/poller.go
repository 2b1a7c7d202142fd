package engine

import (
	"encoding/binary"
	"errors"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxEvents bounds the sockets that one turn learns of.
const maxEvents = 512

// A poller is an epoll instance on which a goroutine sleeps in Go's netpoller, holding no thread.
type poller struct {
	file       *os.File // owns descriptor
	raw        syscall.RawConn
	descriptor int
	bell       int  // an eventfd, whose events carry the zero token
	alarm      int  // a timerfd, likewise
	alarmed    bool // the alarm has been set since the loop left the netpoller
	events     [maxEvents]unix.EpollEvent
}

func newPoller() (*poller, error) {
	descriptor, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	_ = unix.SetNonblock(descriptor, true) // Asks NewFile for the netpoller; open checks the outcome.
	p := &poller{file: os.NewFile(uintptr(descriptor), "epoll"), descriptor: descriptor, bell: -1, alarm: -1}
	if err := p.open(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *poller) open() (err error) {
	if err = p.file.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	if p.raw, err = p.file.SyscallConn(); err != nil {
		return err
	}
	if p.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return os.NewSyscallError("eventfd", err)
	}
	if p.alarm, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err != nil {
		return os.NewSyscallError("timerfd_create", err)
	}
	return errors.Join(p.watch(int32(p.bell), unix.EPOLLIN, token{}), p.watch(int32(p.alarm), unix.EPOLLIN, token{}))
}

// watch reports the edges of a descriptor's events until it is closed.
func (p *poller) watch(descriptor int32, events uint32, t token) error {
	event := unix.EpollEvent{Events: events | unix.EPOLLET, Fd: t.slot, Pad: t.serial}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.descriptor, unix.EPOLL_CTL_ADD, int(descriptor), &event))
}

// unwatch is needed only for a socket that another descriptor keeps open.
func (p *poller) unwatch(descriptor int32) {
	_ = unix.EpollCtl(p.descriptor, unix.EPOLL_CTL_DEL, int(descriptor), nil)
}

// poll returns the events that are ready. To doze is to wait for some, the alarm or a signal.
func (p *poller) poll(doze bool) []unix.EpollEvent {
	wait := 0
	if doze {
		p.setAlarm()
		wait = -1
	}
	for ; ; wait = 0 {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT,
			uintptr(p.descriptor), uintptr(unsafe.Pointer(&p.events)), maxEvents, uintptr(wait), 0, 0)
		switch errno {
		case 0:
			return p.events[:n]
		case unix.EINTR:
		default:
			panic(os.NewSyscallError("epoll_pwait", errno)) // Only a broken descriptor can cause this.
		}
	}
}

// setAlarm bounds all the dozes until the loop next passes through the netpoller. A timeout for each
// would have the kernel program its timer twice each time, which is dear in a virtual machine.
func (p *poller) setAlarm() {
	if !p.alarmed {
		p.alarmed = true
		delay := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(netpollInterval))}
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(p.alarm), 0, uintptr(unsafe.Pointer(&delay)), 0, 0, 0)
	}
}

// drive calls work, and sleeps until the next event whenever it returns false. It returns when work
// returns true, or in place of a sleep after interrupt.
func (p *poller) drive(work func(uintptr) bool) { _ = p.raw.Read(work) }

// interrupt ends the current or next sleep, with no system call. It holds until resume.
func (p *poller) interrupt() { _ = p.file.SetReadDeadline(time.Unix(1, 0)) }

func (p *poller) resume() { _ = p.file.SetReadDeadline(time.Time{}) }

// ring makes an event, which ends a doze, and makes the next sleep last only until the netpoller has run.
func (p *poller) ring() {
	var one [8]byte
	binary.NativeEndian.PutUint64(one[:], 1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(p.bell), uintptr(unsafe.Pointer(&one)), uintptr(len(one)))
}

func (p *poller) close() {
	_ = unix.Close(p.bell)
	_ = unix.Close(p.alarm)
	_ = p.file.Close()
}
