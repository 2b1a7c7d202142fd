// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Framing: what comes before the IP header. Only the interface's type can say,
// since a sender chooses the bytes. The loader writes it down before it attaches.
#pragma once

#include <linux/if_ether.h>

#include "base.h"

enum framing {
	FRAMING_ETHERNET,
	FRAMING_NONE,      // WireGuard, tun, PPP and most IP tunnels
	FRAMING_OUTER_GRE, // a GRE tunnel to many peers shows the outer IPv4 and GRE headers
	FRAMING_CARRIER,   // IPsec keeps the Ethernet header of the link that carried the packet, if that has one
};

// By interface index, for those that are not Ethernet.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, enum framing);
} framings SEC(".maps");

// A bit for each of those indexes, modulo 64, which spares Ethernet the look-up.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} framing_hints SEC(".maps");

// Where IPsec keeps a header, it writes the inner packet's type into it.
INLINE bool has_carriers_header(struct xdp_md *context)
{
	struct ethhdr *ethernet = (void *)(long)context->data;

	return (void *)(ethernet + 1) <= (void *)(long)context->data_end &&
	       (ethernet->h_proto == bpf_htons(ETH_P_IP) || ethernet->h_proto == bpf_htons(ETH_P_IPV6));
}

INLINE bool starts_with_ethernet(enum framing framing)
{
	return framing == FRAMING_ETHERNET || framing == FRAMING_CARRIER;
}

INLINE enum framing framing_of(struct xdp_md *context)
{
	const __u64 *hints = SOLE_VALUE(framing_hints);

	if (LIKELY(!*hints))
		return FRAMING_ETHERNET;

	__u32 interface = context->ingress_ifindex;
	const enum framing *framing = *hints >> interface % 64 & 1 ? bpf_map_lookup_elem(&framings, &interface) : NULL;

	if (!framing)
		return FRAMING_ETHERNET;
	return *framing == FRAMING_CARRIER && !has_carriers_header(context) ? FRAMING_NONE : *framing;
}
