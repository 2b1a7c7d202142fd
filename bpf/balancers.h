// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Balancers: the addresses whose packets go straight on to servers.
#pragma once

#include "packet.h"
#include "policy.h"

// Port 0 stands for the later fragments of an address that the host does not share.
struct front {
	struct address address;
	__be16 port;
	__u16 protocol;
};

struct balancer {
	__u64 seed;   // of its flows' places in the flow table
	__u32 number; // of its Maglev table
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1); // the loader sets the size of each of the balancers' maps
	__type(key, struct front);
	__type(value, struct balancer);
} balancers SEC(".maps");

INLINE const struct balancer *balancer_for(const struct packet *packet)
{
	struct front front = {packet->destination, packet->destination_port, packet->protocol};

	if (packet->ipv6 == is_ipv4(&packet->destination) || (!front.port && !packet->later_fragment))
		return NULL;
	return bpf_map_lookup_elem(&balancers, &front);
}

INLINE bool is_for_balancer(const struct packet *packet)
{
	return policy.has_balancers && balancer_for(packet);
}
