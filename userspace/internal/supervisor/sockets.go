package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutwater/cutwater/userspace/internal/config"
	"github.com/cutwater/cutwater/userspace/internal/shared/ipc"
)

// addressPatience covers the moment that a killed supervisor's engine takes to let its sockets go.
const addressPatience = time.Second

// A socketSet holds each address's listening sockets. The supervisor keeps them open, so that
// connections queue while no engine accepts.
type socketSet map[config.Address][]*os.File

// extend returns the sockets that an address needs, reusing those of s, which it leaves unchanged. It
// tries an address that is in use until the deadline.
// An address never loses a socket: closing one resets the connections in its queue. For that reason a
// socket that would take connections from s is only bound, until the engine accepts on it.
func (s socketSet) extend(address config.Address, workers int, deadline time.Time) ([]*os.File, error) {
	sockets, served := slices.Clone(s[address]), s.overlaps(address)
	if address.Network == "unix" {
		workers = 1
	}
	for len(sockets) < workers {
		socket, err := bindPatiently(address, len(sockets) == 0 && !served, deadline)
		if err == nil {
			sockets = append(sockets, socket)
		}
		if err == nil && !served {
			err = ipc.Listen(socket)
		}
		if err != nil {
			socketSet{address: sockets}.closeExcept(s)
			return nil, explainListenError(err)
		}
	}
	return sockets, nil
}

// overlaps reports whether one of our own sockets would make an exclusive bind of address fail.
func (s socketSet) overlaps(address config.Address) bool {
	for held := range s {
		for _, a := range held.AddrPorts() {
			for _, b := range address.AddrPorts() {
				wildcard := a.Addr().IsUnspecified() || b.Addr().IsUnspecified()
				if a == b || a.Port() == b.Port() && a.Addr().Is4() == b.Addr().Is4() && wildcard {
					return true
				}
			}
		}
	}
	return false
}

// closeExcept closes the sockets that kept does not hold too.
func (s socketSet) closeExcept(kept socketSet) {
	for address, sockets := range s {
		for _, socket := range sockets {
			if slices.Contains(kept[address], socket) {
				continue
			}
			socket.Close()
			if isSocketFile(address) {
				os.Remove(address.Address)
			}
		}
	}
}

func isSocketFile(address config.Address) bool {
	return address.Network == "unix" && !strings.HasPrefix(address.Address, "@")
}

func bindPatiently(address config.Address, exclusive bool, deadline time.Time) (*os.File, error) {
	for ; ; time.Sleep(20 * time.Millisecond) {
		socket, err := bind(address, exclusive)
		if !errors.Is(err, unix.EADDRINUSE) || time.Now().After(deadline) {
			return socket, err
		}
	}
}

func bind(address config.Address, exclusive bool) (*os.File, error) {
	family, place := socketAddress(address)
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) && address.Network == "tcp" {
		return bind(config.Address{Network: "tcp4", Address: "0.0.0.0" + address.Address}, exclusive)
	}
	if err != nil {
		return nil, err
	}
	if family == unix.AF_UNIX {
		err = bindUnix(fd, address, place)
	} else {
		err = bindTCP(fd, address, place, exclusive)
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), address.String()), nil
}

func socketAddress(address config.Address) (family int, place unix.Sockaddr) {
	bound := address.AddrPorts()
	if len(bound) == 0 {
		return unix.AF_UNIX, &unix.SockaddrUnix{Name: address.Address}
	}
	// For both families the last is "[::]", which takes IPv4 too.
	last := bound[len(bound)-1]
	if last.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: last.Addr().As4(), Port: int(last.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: last.Addr().As16(), Port: int(last.Port())}
}

// bindTCP binds an address's first socket before it sets SO_REUSEPORT. Otherwise a second instance
// would join the first one's group and take half of its connections.
func bindTCP(fd int, address config.Address, place unix.Sockaddr, exclusive bool) error {
	set := func(level, option int, on bool) error {
		value := 0
		if on {
			value = 1
		}
		return unix.SetsockoptInt(fd, level, option, value)
	}
	err := errors.Join(set(unix.SOL_SOCKET, unix.SO_REUSEADDR, true), set(unix.SOL_SOCKET, unix.SO_REUSEPORT, !exclusive))
	if address.Network != "tcp4" {
		err = errors.Join(err, set(unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, address.Network == "tcp6"))
	}
	if err != nil {
		return err
	}
	// The address may be another node's for now, or still tentative. The option covers IPv6 too, and
	// a sandbox that lacks it only brings back bind's own refusal.
	_ = set(unix.IPPROTO_IP, unix.IP_FREEBIND, true)
	if err := unix.Bind(fd, place); err != nil {
		return err
	}
	return set(unix.SOL_SOCKET, unix.SO_REUSEPORT, true)
}

// bindUnix replaces a socket file that nobody listens on. Anyone who can reach the file may connect:
// its directory is what controls access.
func bindUnix(fd int, address config.Address, place unix.Sockaddr) error {
	if !isSocketFile(address) {
		return unix.Bind(fd, place)
	}
	if info, err := os.Lstat(address.Address); err == nil && info.Mode().Type() == fs.ModeSocket {
		conn, err := net.DialTimeout("unix", address.Address, time.Second)
		if err == nil {
			conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			os.Remove(address.Address)
		}
	}
	if err := unix.Bind(fd, place); err != nil {
		return err
	}
	return os.Chmod(address.Address, 0o666)
}

func explainListenError(err error) error {
	switch {
	case errors.Is(err, unix.EADDRINUSE):
		return fmt.Errorf("%w; stop the program that holds it (`ss -lp` names it) or choose another address", err)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w; a port below 1024 needs root or CAP_NET_BIND_SERVICE, and a socket file a writable directory", err)
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return fmt.Errorf("%w; no interface has that address, so add it or listen on \":PORT\"", err)
	}
	return err
}
