// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Actions: what happens to a packet that a ban, list, rule or limit has matched.
#pragma once

#include "capture.h"
#include "counters.h"
#include "policy.h"
#include "replies.h"

// lowest_bit returns the position of the lowest one among bits that are not all 0.
INLINE __u32 lowest_bit(__u64 bits)
{
	// No two shifts of this de Bruijn sequence have the same top six bits.
	const __u64 sequence = 0x03f79d71b4cb0a89;
	static const __u8 shifts[64] = {
		0, 1, 48, 2, 57, 49, 28, 3, 61, 58, 50, 42, 38, 29, 17, 4, 62, 55, 59, 36, 53, 51, 43, 22, 45, 39, 33, 30, 24, 18, 12, 5,
		63, 47, 56, 27, 60, 41, 37, 16, 54, 35, 52, 21, 44, 32, 23, 11, 46, 26, 40, 15, 34, 20, 31, 10, 25, 14, 19, 9, 13, 8, 7, 6,
	};
	__u64 lowest = bits & -bits;

	barrier_var(lowest); // or clang asks for an instruction that BPF lacks
	return shifts[lowest * sequence >> 58] % 64;
}

// refuse is the only way to drop a well-formed packet, so replies always pass.
INLINE enum reason refuse(struct xdp_md *context, struct packet *packet, enum reason reason, __u16 hit, bool observes)
{
	if (UNLIKELY(is_reply(context, packet))) {
		if (observes)
			return CARRY_ON;
		packet->hit = 0;
		return PASS_REPLY;
	}
	if (UNLIKELY(observes)) {
		count_observed(reason, hit);
		capture(context, reason, true);
		return CARRY_ON;
	}
	packet->hit = hit;
	return reason;
}

// act returns PASS_DEFAULT if the action passes, and CARRY_ON if it observes.
VERIFIED_ALONE int act(struct xdp_md *context, struct packet *packet, __u64 index, enum reason drop)
{
	if (!packet || index >= ACTIONS)
		return CARRY_ON;

	const volatile struct action *action = &policy.actions[index];

	if (action->drops)
		return refuse(context, packet, drop, action->hit, action->observes);
	packet->hit = action->hit;
	return PASS_DEFAULT;
}

// act_in_order takes action first + i for each bit i, until one decides.
VERIFIED_ALONE int act_in_order(struct xdp_md *context, struct packet *packet, __u32 first, __u64 bits, enum reason drop)
{
	for (int turn = 0; turn < 64 && bits; turn++, bits &= bits - 1) {
		enum reason reason = act(context, packet, first + lowest_bit(bits), drop);

		if (reason != CARRY_ON)
			return reason;
	}
	return CARRY_ON;
}
