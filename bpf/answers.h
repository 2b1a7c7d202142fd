// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Writing headers: checksums, IP headers, and a frame's way back to its sender.
#pragma once

#include <linux/if_ether.h>

#include "cookies_format.h"
#include "framing.h"
#include "parse.h"

#define OUR_HOP_LIMIT 64
#define IPV4_DONT_FRAGMENT 0x4000

// A header's bytes, four at a time. The compiler can then keep a header in registers: a CPU
// stalls when it reads a word that was just written in pieces.
typedef __u32 __attribute__((may_alias)) header_word;

INLINE __u64 sum_words(const void *start, __u32 size)
{
	__u64 sum = 0;

#pragma unroll
	for (__u32 word = 0; word < size / 4; word++)
		sum += ((const header_word *)start)[word];
	return sum;
}

INLINE __sum16 checksum(__u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

// store_words writes those words that fit into the frame's first buffer. The kernel's helper would cost more than the copy.
INLINE void store_words(struct xdp_md *context, __u64 offset, const void *from, __u32 size)
{
	header_word *to = frame_at(context, offset);
	void *end = (void *)(long)context->data_end;

#pragma unroll
	for (__u32 word = 0; word < size / 4; word++) {
		if ((void *)(to + word + 1) > end)
			break;
		to[word] = ((const header_word *)from)[word];
	}
}

// The ffff of a mapped IPv4 address adds nothing to a checksum.
INLINE __u64 sum_pseudo_header(const struct packet *packet, __u8 protocol, __u32 length)
{
	return sum_words(&packet->source, sizeof(struct address)) + sum_words(&packet->destination, sizeof(struct address)) +
	       bpf_htons(protocol + length);
}

// fill_ipv4 leaves the checksum at 0.
INLINE void fill_ipv4(struct iphdr *ip, const struct address *from, const struct address *to, __u8 protocol, __u32 length)
{
	*ip = (struct iphdr){
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.tot_len = bpf_htons(sizeof(*ip) + length),
		.frag_off = bpf_htons(IPV4_DONT_FRAGMENT),
		.ttl = OUR_HOP_LIMIT,
		.protocol = protocol,
		.saddr = from->words[3],
		.daddr = to->words[3],
	};
}

INLINE void fill_ipv6(struct ipv6hdr *ip, const struct address *from, const struct address *to, __u8 protocol, __u32 length)
{
	*ip = (struct ipv6hdr){.version = 6, .payload_len = bpf_htons(length), .nexthdr = protocol, .hop_limit = OUR_HOP_LIMIT};
	*(struct address *)&ip->saddr = *from;
	*(struct address *)&ip->daddr = *to;
}

// An answer to a group, or to an address that is never on a wire, is a reflection at best.
INLINE bool has_unicast_source(const struct packet *packet)
{
	__u8 first = bpf_ntohl(packet->source.words[packet->ipv6 ? 0 : 3]) >> 24;

	if (packet->ipv6)
		return first != 0 && first < 0xfe;
	return first != 0 && first != 127 && first < 224;
}

INLINE void swap_ethernet_addresses(struct xdp_md *context)
{
	struct ethernet_address { __u16 parts[ETH_ALEN / 2]; } *ends = (void *)(long)context->data;

	if ((void *)(ends + 2) > (void *)(long)context->data_end)
		return;

	struct ethernet_address ours = ends[0];

	ends[0] = ends[1];
	ends[1] = ours;
}

// Once addresses have changed, the kernel reads the packet's type again, from where
// Ethernet has it. With no such header that is the headroom, and tunnels go by it.
INLINE void leave_type_in_headroom(struct xdp_md *context, bool ipv6)
{
	__be16 ether_type = ipv6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);

	if (bpf_xdp_adjust_head(context, -(int)sizeof(ether_type)))
		return;
	bpf_xdp_store_bytes(context, 0, &ether_type, sizeof(ether_type));
	bpf_xdp_adjust_head(context, sizeof(ether_type));
}

// address_answer sends the length bytes at offset back to the packet's source.
INLINE void address_answer(struct xdp_md *context, const struct packet *packet, __u32 offset, __u8 protocol, __u32 length)
{
	union ip_header ip;

	if (packet->ipv6) {
		fill_ipv6(&ip.v6, &packet->destination, &packet->source, protocol, length);
		store_words(context, offset - sizeof(ip.v6), &ip, sizeof(ip.v6));
	} else {
		fill_ipv4(&ip.v4, &packet->destination, &packet->source, protocol, length);
		ip.v4.check = checksum(sum_words(&ip, sizeof(ip.v4)));
		store_words(context, offset - sizeof(ip.v4), &ip, sizeof(ip.v4));
	}
	if (packet->framing == FRAMING_ETHERNET)
		swap_ethernet_addresses(context);
	else
		leave_type_in_headroom(context, packet->ipv6);
}
