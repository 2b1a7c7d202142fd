// SPDX-License-Identifier: MIT OR GPL-2.0-only
// SYN cookies: which SYNs XDP answers. Any other is left to the kernel.
#pragma once

#include <linux/if_ether.h>

#include "cookies_answer.h"
#include "lookahead.h"
#include "parse.h"
#include "replies.h"
#include "services.h"

#define MAX_OWN_ADDRESSES 4096

#define COOKIE_LIFETIME (120000 * MILLISECOND) // the kernel's
#define EXPIRY_PRECISION (1000 * MILLISECOND)  // CPUs share the expiry, so they seldom write it

// The host's addresses and local routes, in span 0, since a wildcard listener would
// match forwarded traffic too. The value is true for an address on a VLAN. The loader
// keeps the map empty unless the tcx program is on every interface.
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_RDONLY_PROG | BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_OWN_ADDRESSES + 1); // older kernels refuse even to overwrite in a full trie
	__type(key, struct destination_key);
	__type(value, bool);
} own_addresses SEC(".maps");

// has_plain_headers says whether only Ethernet, at most one tag and a bare IP
// header come before TCP. Behind a second tag the tcx program could not act.
INLINE bool has_plain_headers(struct xdp_md *context, const struct packet *packet, bool needs_tag)
{
	struct ethhdr *ethernet = (void *)(long)context->data;

	if ((void *)(ethernet + 1) > (void *)(long)context->data_end || (ethernet->h_dest[0] | ethernet->h_source[0]) & 1)
		return false;

	bool tagged = is_vlan(ethernet->h_proto);

	if (needs_tag && !tagged)
		return false; // the card took the tag off, and the answer would go out without it
	return packet->offset == sizeof(*ethernet) + tagged * sizeof(struct vlan_tag) + ip_header_size(packet->ipv6);
}

// A SYN for a connection that exists, or is in TIME-WAIT, finds that instead.
INLINE bool finds_listener(struct xdp_md *context, const struct packet *packet)
{
	return receiver_of(context, packet) == SOCKET_SERVER;
}

INLINE void expect_cookies(__u64 now)
{
	__u64 *expiry = SOLE_VALUE(cookie_expiry);

	if (*expiry < now + COOKIE_LIFETIME)
		*expiry = now + COOKIE_LIFETIME + EXPIRY_PRECISION;
}

// answer_syn returns true if it has turned the frame into a SYN-ACK.
VERIFIED_ALONE int answer_syn(struct xdp_md *context, struct packet *packet)
{
	if (cookie_policy.mode == COOKIES_NEVER || !packet || packet->fragment || !is_for_service(packet))
		return false;
	if (is_for_balancer(packet))
		return false;

	__u64 now = bpf_ktime_get_coarse_ns();

	if (cookie_policy.mode == COOKIES_AUTO && !(is_under_pressure(now) && is_permitted(now)))
		return false;

	struct destination_key destination = key_for(&packet->destination, packet->ipv6, 0);
	bool *on_vlan = bpf_map_lookup_elem(&own_addresses, &destination);

	if (!on_vlan || packet->ipv6 == is_ipv4(&packet->destination) || !has_unicast_source(packet))
		return false;
	if (!has_plain_headers(context, packet, *on_vlan) || !finds_listener(context, packet))
		return false;
	expect_cookies(now);
	return write_syn_ack(context, packet, time_of(packet));
}
