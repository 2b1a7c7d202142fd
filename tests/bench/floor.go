package main

import (
	"errors"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// serveFloor does the least that a proxy could: two receives and two sends for a request, and no look at
// the bytes. Each client has a connection to the origin. It suits only small messages, over IPv4.
func serveFloor(address, origin string) error {
	listener, listenErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	poller, pollErr := unix.EpollCreate1(0)
	watch := func(socket, partner int) error {
		return unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(socket), Pad: int32(partner)})
	}
	err := errors.Join(listenErr, pollErr, unix.Bind(listener, socketAddress(address)), unix.Listen(listener, 4096), watch(listener, 0))

	events, room := make([]unix.EpollEvent, 512), make([]byte, 4096)
	for err == nil {
		ready := rawCall(unix.SYS_EPOLL_PWAIT, int32(poller), unsafe.Pointer(&events[0]), len(events), -1)
		for _, event := range events[:max(ready, 0)] {
			if int(event.Fd) == listener {
				client, _, acceptErr := unix.Accept(listener)
				server, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
				err = errors.Join(acceptErr, socketErr, unix.Connect(server, socketAddress(origin)), watch(client, server), watch(server, client))
			} else if size := rawCall(unix.SYS_RECVFROM, event.Fd, unsafe.Pointer(&room[0]), len(room), 0); size > 0 {
				rawCall(unix.SYS_SENDTO, event.Pad, unsafe.Pointer(&room[0]), size, unix.MSG_NOSIGNAL)
			} else {
				err = errors.Join(unix.Close(int(event.Fd)), unix.Close(int(event.Pad)))
			}
		}
	}
	return err
}

// rawCall keeps Go's scheduler out of the figure. It returns -1 for a failure, which the clients notice.
func rawCall(call uintptr, descriptor int32, memory unsafe.Pointer, count, option int) int {
	result, _, _ := unix.RawSyscall6(call, uintptr(descriptor), uintptr(memory), uintptr(count), uintptr(option), 0, 0)
	return int(result)
}

func socketAddress(text string) unix.Sockaddr {
	address := netip.MustParseAddrPort(text)
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}
