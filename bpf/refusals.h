// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The sources that each limit refused lately. The sketch holds no addresses, so
// this is where `top` finds them. No verdict depends on it.
#pragma once

#include "sketch.h"

enum refusal_shape {
	REFUSAL_SLOTS = 256, // for each limit
	REFUSAL_HOLD_MS = 100,
};

struct refusal {
	__u64 source;
	__u64 at; // nanoseconds since boot
	__u32 reason;
	__u32 observed;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1); // the loader makes room for each limit
	__type(key, __u32);
	__type(value, struct refusal);
} refusals SEC(".maps");

// A slot is held for a moment, so that CPUs under a flood share it by reading.
// If two race, either's fields describe a source that this limit just refused.
VERIFIED_ALONE int note_refusal(__u64 index, __u64 source, enum reason reason, bool observed, __u64 now)
{
	if (index >= MAX_LIMITS)
		return 0;

	const volatile struct limit *limit = &policy.limits[index];
	__u64 hash = scramble(source ^ limit->packets.seed ^ limit->new_connections.seed);
	struct refusal *slot = bpf_map_lookup_elem(&refusals, &(__u32){index * REFUSAL_SLOTS + hash % REFUSAL_SLOTS});

	if (slot && now > slot->at + REFUSAL_HOLD_MS * 1000000ULL)
		*slot = (struct refusal){source, now, reason, observed};
	return 0;
}
