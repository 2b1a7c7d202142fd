package main

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Every receiver has these addresses, in a namespace of its own.
var (
	receiverMAC  = net.HardwareAddr{2, 0, 0, 0, 0, 1}
	senderMAC    = net.HardwareAddr{2, 0, 0, 0, 0, 2}
	receiverIPv4 = netip.MustParseAddr("198.18.0.1")
	receiverIPv6 = netip.MustParseAddr("2001:db8::1")

	// clients are on no list. Answers to them end at the sender's NIC.
	clients = netip.MustParsePrefix("198.19.0.0/16")
)

const (
	flagSYN = 0x02
	flagACK = 0x10
)

// packet appends an Ethernet frame from that source to the receiver.
type packet func(frame []byte, source netip.Addr) []byte

func udpToLowPort(frame []byte, source netip.Addr) []byte {
	var datagram [8 + 18]byte // with IPv4, the smallest Ethernet frame
	binary.BigEndian.PutUint16(datagram[4:], uint16(len(datagram)))
	return appendFrame(frame, source, unix.IPPROTO_UDP, 53, datagram[:])
}

func ackToEphemeralPort(frame []byte, source netip.Addr) []byte {
	return appendTCP(frame, source, 32768+rand.N[uint16](28232), flagACK, "")
}

func ackToListener(frame []byte, source netip.Addr) []byte {
	return appendTCP(frame, source, 80, flagACK, "")
}

// synToListener has Linux's options: segment size, SACK, timestamp and window scale.
func synToListener(frame []byte, source netip.Addr) []byte {
	return appendTCP(frame, source, 80, flagSYN, "\x02\x04\x05\xb4"+"\x04\x02"+"\x08\x0a\x00\x00\x00\x01\x00\x00\x00\x00"+"\x01\x03\x03\x07")
}

func appendTCP(frame []byte, source netip.Addr, port uint16, flags byte, options string) []byte {
	segment := append(make([]byte, 20, 60), options...)
	binary.BigEndian.PutUint32(segment[4:], rand.Uint32())
	segment[12], segment[13] = byte(len(segment)/4<<4), flags
	binary.BigEndian.PutUint16(segment[14:], 64240)
	return appendFrame(frame, source, unix.IPPROTO_TCP, port, segment)
}

// appendFrame fills in the segment's ports and checksum.
func appendFrame(frame []byte, source netip.Addr, protocol byte, port uint16, segment []byte) []byte {
	frame = append(append(frame, receiverMAC...), senderMAC...)
	length := byte(len(segment))
	if source.Is4() {
		frame = append(frame, 0x08, 0x00, 0x45, 0, 0, 20+length, 0, 0, 0x40, 0, 64, protocol, 0, 0)
		from, to := source.As4(), receiverIPv4.As4()
		frame = append(append(frame, from[:]...), to[:]...)
		header := frame[len(frame)-20:]
		binary.BigEndian.PutUint16(header[10:], checksum(header))
	} else {
		frame = append(frame, 0x86, 0xdd, 0x60, 0, 0, 0, 0, length, protocol, 64)
		from, to := source.As16(), receiverIPv6.As16()
		frame = append(append(frame, from[:]...), to[:]...)
	}
	binary.BigEndian.PutUint16(segment, 1024+rand.N[uint16](64512))
	binary.BigEndian.PutUint16(segment[2:], port)
	field := segment[6:]
	if protocol == unix.IPPROTO_TCP {
		field = segment[16:]
	}
	addresses := frame[len(frame)-source.BitLen()/4:]
	binary.BigEndian.PutUint16(field, checksum(addresses, []byte{0, protocol, 0, length}, segment))
	return append(frame, segment...)
}

// checksum is the Internet checksum of parts whose lengths are even.
func checksum(parts ...[]byte) uint16 {
	var sum uint32
	for _, part := range parts {
		for ; len(part) > 0; part = part[2:] {
			sum += uint32(binary.BigEndian.Uint16(part))
		}
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}
