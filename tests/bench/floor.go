package main

import (
	"errors"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

// floorBatch is the most sockets that a turn of the floor serves.
const floorBatch = 512

// floorRooms never move, as they might on a stack.
var floorRooms [floorBatch][1 << 10]byte

// serveFloor does the least that a proxy could: two receives and two sends for a request, and no look at the
// bytes. A turn asks epoll, receives in one batch and sends in another. Each client has a connection to the
// origin. It suits only small messages, over IPv4.
func serveFloor(address, origin string) error {
	batch, ringErr := newRing(floorBatch)
	listener, listenErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	poller, pollErr := unix.EpollCreate1(0)
	watch := func(socket, partner int) error {
		return unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, socket, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(socket), Pad: int32(partner)})
	}
	err := errors.Join(ringErr, listenErr, pollErr, unix.Bind(listener, socketAddress(address)), unix.Listen(listener, 4096), watch(listener, 0))

	events, sizes := make([]unix.EpollEvent, floorBatch), make([]int32, floorBatch)
	for err == nil {
		ready := events[:await(poller, events)]
		for i, event := range ready {
			sizes[i] = -int32(unix.EAGAIN)
			if int(event.Fd) != listener {
				batch.add(opcodeReceive, event.Fd, floorRooms[i][:], i)
				continue
			}
			client, _, acceptErr := unix.Accept(listener)
			server, socketErr := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
			err = errors.Join(acceptErr, socketErr, unix.Connect(server, socketAddress(origin)), watch(client, server), watch(server, client))
		}
		err = errors.Join(err, batch.run(sizes))
		for i, event := range ready {
			if sizes[i] > 0 {
				batch.add(opcodeSend, event.Pad, floorRooms[i][:sizes[i]], i)
			} else if sizes[i] != -int32(unix.EAGAIN) {
				// Connections end only with the row, so the socket is left for the process's end to close.
				err = errors.Join(err, unix.EpollCtl(poller, unix.EPOLL_CTL_DEL, int(event.Fd), nil))
			}
		}
		err = errors.Join(err, batch.run(sizes)) // The clients notice a failed send.
	}
	return err
}

// await is a raw call, which keeps Go's scheduler out of the figure.
func await(poller int, events []unix.EpollEvent) (ready int) {
	const forever = ^uintptr(0)
	count, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(poller), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), forever, 0, 0)
	return max(int(count), 0) // A signal makes it -1.
}

func socketAddress(text string) unix.Sockaddr {
	address := netip.MustParseAddrPort(text)
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}
