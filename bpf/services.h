// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Services: the TCP addresses on which Cutwater itself listens, and those that
// sk_lookup steers to its listeners.
#pragma once

#include <linux/in.h>

#include "destinations.h"
#include "packet.h"

// The unspecified address of a family stands for all of that family.
struct service {
	struct address address;
	__u32 port;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1); // the loader sets the number of services
	__type(key, struct service);
	__type(value, __u8);
} services SEC(".maps");

INLINE bool is_for_bound_service(const struct packet *packet)
{
	struct service service = {.port = bpf_ntohs(packet->destination_port)};

	if (packet->protocol != IPPROTO_TCP || packet->later_fragment)
		return false;
	if (!packet->ipv6)
		service.address = mapped(0);
	if (bpf_map_lookup_elem(&services, &service))
		return true;
	service.address = packet->destination;
	return bpf_map_lookup_elem(&services, &service);
}

VERIFIED_ALONE int is_for_steered_service(const struct packet *packet)
{
	return packet && packet->protocol == IPPROTO_TCP && !packet->later_fragment &&
	       find_destination(&packet->destination, packet->ipv6, bpf_ntohs(packet->destination_port));
}

INLINE bool is_for_service(const struct packet *packet)
{
	return is_for_bound_service(packet) || is_for_steered_service(packet);
}
