package engine

import (
	"encoding/binary"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls made for every connection are raw: none can block, and telling the scheduler that one
// might costs more than some of the calls.

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// tuneTCP turns Nagle's delay off, and has a silent peer found dead within two minutes. Accepted
// sockets inherit this from their listener.
func tuneTCP(socket int) error {
	for _, option := range [...]struct{ level, name, value int }{
		{unix.IPPROTO_TCP, unix.TCP_NODELAY, 1},
		{unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 60},
		{unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 15},
		{unix.IPPROTO_TCP, unix.TCP_KEEPCNT, 4},
		{unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1},
	} {
		if err := unix.SetsockoptInt(socket, option.level, option.name, option.value); err != nil {
			return os.NewSyscallError("setsockopt", err)
		}
	}
	return nil
}

func acceptSocket(listener int32) (socket int32, peer netip.AddrPort, errno unix.Errno) {
	var address unix.RawSockaddrAny
	size := uint32(unix.SizeofSockaddrAny)
	accepted, _, errno := unix.RawSyscall6(unix.SYS_ACCEPT4,
		uintptr(listener), uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)), socketFlags, 0, 0)
	return int32(accepted), addrPortOf(&address), errno
}

func localAddrPort(socket int32) netip.AddrPort {
	var address unix.RawSockaddrAny
	size := uint32(unix.SizeofSockaddrAny)
	_, _, _ = unix.RawSyscall(unix.SYS_GETSOCKNAME,
		uintptr(socket), uintptr(unsafe.Pointer(&address)), uintptr(unsafe.Pointer(&size)))
	return addrPortOf(&address)
}

// addrPortOf returns zero for other families than IP.
func addrPortOf(address *unix.RawSockaddrAny) netip.AddrPort {
	var ip netip.Addr
	switch address.Addr.Family {
	case unix.AF_INET:
		ip = netip.AddrFrom4((*unix.RawSockaddrInet4)(unsafe.Pointer(address)).Addr)
	case unix.AF_INET6:
		ip = netip.AddrFrom16((*unix.RawSockaddrInet6)(unsafe.Pointer(address)).Addr).Unmap()
	default:
		return netip.AddrPort{}
	}
	port := (*[2]byte)(unsafe.Pointer(&address.Addr.Data)) // Both families begin with it.
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(port[:]))
}

func peerPID(socket int32) int {
	var peer unix.Ucred
	size := uint32(unix.SizeofUcred)
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT,
		uintptr(socket), unix.SOL_SOCKET, unix.SO_PEERCRED, uintptr(unsafe.Pointer(&peer)), uintptr(unsafe.Pointer(&size)), 0)
	return int(peer.Pid)
}

// socketError takes the socket's pending error.
func socketError(socket int32) unix.Errno {
	errno, _ := unix.GetsockoptInt(int(socket), unix.SOL_SOCKET, unix.SO_ERROR)
	return unix.Errno(errno)
}

// unacknowledged measures what the kernel has taken from us and the peer has not from the kernel.
func unacknowledged(socket int32) int32 { return queued(socket, unix.SIOCOUTQ) }

func queued(socket int32, queue uintptr) (size int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(socket), queue, uintptr(unsafe.Pointer(&size)))
	return size
}

// sendEnd fails only on a broken connection, of which epoll tells.
func sendEnd(socket int32) {
	_, _, _ = unix.RawSyscall(unix.SYS_SHUTDOWN, uintptr(socket), unix.SHUT_WR, 0)
}

func resetOnClose(socket int32) {
	_ = unix.SetsockoptLinger(int(socket), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

func closeSocket(socket int32) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(socket), 0, 0) }
