package essential

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Follow calls changed once it listens, and then whenever an address or a route of
// the host changes, until the context ends.
func Follow(ctx context.Context, changed func()) error {
	descriptor, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	socket := os.NewFile(uintptr(descriptor), "netlink")
	defer socket.Close()
	const groups = unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE
	if err := unix.Bind(descriptor, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return os.NewSyscallError("bind", err)
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	var message [unix.NLMSG_HDRLEN]byte // that one came is all that matters
	for {
		changed()
		if _, err := socket.Read(message[:]); ctx.Err() != nil {
			return nil
		} else if err != nil && !errors.Is(err, unix.ENOBUFS) { // which says that messages were lost
			return err
		}
	}
}
