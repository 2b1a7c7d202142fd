package localnet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Listener is a listening TCP socket in one family. A socket that takes both gives two.
type Listener struct {
	Address netip.AddrPort // never IPv4-mapped
	Inode   uint32
}

// Listeners returns those of the calling thread's network namespace. Its cost does
// not grow with the number of connections.
func Listeners() (listeners []Listener, err error) {
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		request.AddData(&diagRequest{Family: family, Protocol: unix.IPPROTO_TCP, States: 1 << unix.BPF_TCP_LISTEN})
		answers, err := request.Execute(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY)
		if err != nil && !errors.Is(err, nl.ErrDumpInterrupted) {
			return nil, fmt.Errorf("list the listening sockets, which takes the kernel's tcp_diag module: %w", err)
		}
		for _, answer := range answers {
			found, err := readListener(answer)
			if err != nil {
				return nil, fmt.Errorf("list the listening sockets: %w", err)
			}
			listeners = append(listeners, found...)
		}
	}
	return listeners, nil
}

// diagRequest is the kernel's inet_diag_req_v2. The netlink package's own asks for every connection.
type diagRequest struct {
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	_                [48]byte
}

func (r *diagRequest) Len() int { return binary.Size(r) }

func (r *diagRequest) Serialize() []byte {
	encoded, _ := binary.Append(nil, binary.NativeEndian, r) // its size is fixed
	return encoded
}

// diagAnswer is the kernel's inet_diag_msg.
type diagAnswer struct {
	Family  uint8
	_       [3]byte
	Port    [2]byte
	_       [2]byte
	Address [16]byte
	_       [44]byte
	Inode   uint32
}

const diagIPv6Only = 11 // INET_DIAG_SKV6ONLY

func readListener(message []byte) ([]Listener, error) {
	if len(message)%unix.RTA_ALIGNTO != 0 { // the netlink package panics at an attribute with no padding
		return nil, fmt.Errorf("an answer of %d bytes is cut short", len(message))
	}
	var socket diagAnswer
	size, err := binary.Decode(message, binary.NativeEndian, &socket)
	if err != nil {
		return nil, err
	}
	on := func(address netip.Addr) Listener {
		return Listener{netip.AddrPortFrom(address, binary.BigEndian.Uint16(socket.Port[:])), socket.Inode}
	}
	if socket.Family == unix.AF_INET {
		return []Listener{on(netip.AddrFrom4([4]byte(socket.Address[:4])))}, nil
	}
	address := netip.AddrFrom16(socket.Address)
	attributes, err := nl.ParseRouteAttrAsMap(message[size:])
	if only := attributes[diagIPv6Only].Value; address.IsUnspecified() && (len(only) == 0 || only[0] == 0) {
		return []Listener{on(netip.IPv4Unspecified()), on(address)}, err
	}
	return []Listener{on(address.Unmap())}, err
}
