// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the parser learns, and all that the later stages see of a packet.
#pragma once

#include "base.h"

// An IPv6 address. An IPv4 address has its mapped form, ::ffff:a.b.c.d.
struct address {
	__be32 words[4];
};

struct packet {
	struct address source;
	struct address destination;
	__u64 time;   // see time_of
	__u32 offset; // of the next header to parse
	__u32 end;    // of the frame, then of the IP packet without the frame's padding
	__u32 fragment_id; // in a fragment, what all of its datagram's share
	__be16 source_port; // both are 0 in a later fragment, and unless TCP or UDP
	__be16 destination_port;
	__u16 hit; // of the list, rule or limit that has decided, if any
	__u8 protocol;
	__u8 hop_limit;
	__u8 icmp_type;
	__u8 framing; // an enum framing
	__u8 receiver; // an enum socket_kind; see lookahead.h
	bool knows_receiver;
	bool ipv6;
	bool fragment;
	bool later_fragment;
	bool opens_connection; // a TCP SYN with no ACK
	bool redirected;       // forwarded through another interface
};

// time_of is in nanoseconds since boot. The clock is slow, so the stages share one reading.
INLINE __u64 time_of(struct packet *packet)
{
	if (!packet->time)
		packet->time = bpf_ktime_get_boot_ns();
	return packet->time;
}

INLINE struct address mapped(__be32 ipv4)
{
	return (struct address){{0, 0, bpf_htonl(0xffff), ipv4}};
}

INLINE bool is_ipv4(const struct address *address)
{
	return (address->words[0] | address->words[1]) == 0 && address->words[2] == bpf_htonl(0xffff);
}
