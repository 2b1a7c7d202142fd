// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Limits on each source: an IPv4 address or an IPv6 /64.
#pragma once

#include "actions.h"
#include "lists.h"
#include "lookahead.h"
#include "refusals.h"
#include "sketch.h"

struct mark_key {
	__u64 limit, source;
};

// Sources with too many open connections, until a time in nanoseconds since
// boot. Only the loader writes marks; the oldest make room for new ones.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1); // the loader makes room if there are limits
	__type(key, struct mark_key);
	__type(value, __u64);
} marks SEC(".maps");

// When the last mark expires. After that, a SYN costs no look-up among them.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} last_mark SEC(".maps");

// An IPv4 address keeps its ffff, which puts it among the /64s that nobody has.
INLINE __u64 source_of(const struct packet *packet)
{
	struct list_key key = list_key(&packet->source, false);

	return is_ipv4(&packet->source) ? key.low : key.high;
}

INLINE bool is_marked(__u64 limit, __u64 source, __u64 now)
{
	if (*SOLE_VALUE(last_mark) <= now)
		return false;

	const __u64 *until = bpf_map_lookup_elem(&marks, &(struct mark_key){limit, source});

	return until && *until > now;
}

// excess returns the reason for which a limit refuses the packet, if it does.
VERIFIED_ALONE int excess(__u64 index, __u64 source, bool opens_connection, __u64 now)
{
	if (index >= MAX_LIMITS)
		return CARRY_ON;

	const volatile struct limit *limit = &policy.limits[index];

	if (opens_connection && is_marked(limit->id, source, now))
		return DROP_CONNECTIONS;
	if (opens_connection && is_over(&limit->new_connections, source, sketch_time(now)))
		return DROP_CONNECTION_RATE;
	return is_over(&limit->packets, source, sketch_time(now)) ? DROP_PACKET_RATE : CARRY_ON;
}

VERIFIED_ALONE int charge_limit(__u64 index, __u64 source, bool opens_connection, __u64 now)
{
	if (index >= MAX_LIMITS)
		return 0;
	if (opens_connection)
		charge(&policy.limits[index].new_connections, source, sketch_time(now));
	charge(&policy.limits[index].packets, source, sketch_time(now));
	return 0;
}

// apply_limits asks all of the limits before it charges any, so that a refused
// packet costs its source nothing.
VERIFIED_ALONE int apply_limits(struct xdp_md *context, struct packet *packet, __u64 limits)
{
	if (!packet)
		return CARRY_ON;

	__u64 source = source_of(packet), now = time_of(packet), admitting = limits;

	if (packet->opens_connection)
		look_ahead(context, packet, lowest_bit(limits), source);
	for (int turn = 0; turn < MAX_LIMITS && limits; turn++, limits &= limits - 1) {
		__u32 index = lowest_bit(limits);
		enum reason reason = excess(index, source, packet->opens_connection, now);

		if (reason == CARRY_ON)
			continue;

		enum reason verdict = act(context, packet, FIRST_LIMIT + index, reason);

		if (verdict != PASS_REPLY)
			note_refusal(index, source, reason, verdict == CARRY_ON, now);
		if (verdict != CARRY_ON)
			return verdict;
		admitting ^= limits & -limits;
	}
	for (int turn = 0; turn < MAX_LIMITS && admitting; turn++, admitting &= admitting - 1)
		charge_limit(lowest_bit(admitting), source, packet->opens_connection, now);
	return CARRY_ON;
}
