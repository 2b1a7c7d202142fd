// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the mode auto adds to SYN cookies, so that it serves whomever the kernel would:
// it answers only under pressure, only with the loader's permit, and each SYN only once.
#pragma once

#include "cookies_format.h"

// Pressure is 10,000 SYNs a second on one CPU. Below that the kernel's listener
// spends a few percent of it, and keeps every TCP option.
#define PRESSURE_SYNS 2500
#define PRESSURE_WINDOW (250 * MILLISECOND)
#define PRESSURE_HOLD (2000 * MILLISECOND)
#define ALARM_SYNS (PRESSURE_SYNS / 2) // early, so that the permit is there in time

#define BUCKET_WORDS 8
#define EACH_PRINT 0x0001000100010001ULL

struct pressure {
	__u64 window_end;
	__u64 syns;
	__u64 until;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct pressure);
} syn_pressure SEC(".maps");

// The times at which pressure was building. They wake the loader.
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16); // the largest page
} syn_alarms SEC(".maps");

// The time until which the loader vouches that nothing on the host needs to see a SYN.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} cookie_permit SEC(".maps");

// A cache line with the 16-bit prints of 32 cookies, the newest lowest.
struct answered_bucket {
	__u64 words[BUCKET_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); // which aligns the buckets
	__uint(max_entries, 1);		   // set by the loader
	__type(key, __u32);
	__type(value, struct answered_bucket);
} answered_syns SEC(".maps");

INLINE bool is_under_pressure(__u64 now)
{
	struct pressure *pressure = bpf_map_lookup_elem(&syn_pressure, &(__u32){0});

	if (!pressure)
		return false;
	if (now >= pressure->window_end) {
		pressure->window_end = now + PRESSURE_WINDOW;
		pressure->syns = 0;
	}
	if (++pressure->syns == ALARM_SYNS)
		bpf_ringbuf_output(&syn_alarms, &now, sizeof(now), 0);
	if (pressure->syns > PRESSURE_SYNS)
		pressure->until = now + PRESSURE_HOLD;
	return now < pressure->until;
}

INLINE bool is_permitted(__u64 now)
{
	return now < *SOLE_VALUE(cookie_permit);
}

// is_repeat remembers the cookie, and says whether it was given before. A client repeats
// its SYN when our answer was lost, and the kernel may know a better way to it.
// The cookie is a keyed hash of the SYN, so no flood can aim at a client's bucket.
INLINE bool is_repeat(__u32 cookie, __u32 buckets)
{
	struct answered_bucket *bucket = bpf_map_lookup_elem(&answered_syns, &(__u32){cookie % buckets});
	__u64 print = cookie >> 16, borrows = 0;

	if (!bucket)
		return true;
#pragma unroll
	for (int word = 0; word < BUCKET_WORDS; word++) {
		__u64 differences = bucket->words[word] ^ print * EACH_PRINT;

		borrows |= (differences - EACH_PRINT) & ~differences; // a lane of 0 gets its top bit set
	}
	if (borrows & EACH_PRINT << 15)
		return true;
#pragma unroll
	for (int word = 0; word < BUCKET_WORDS; word++) {
		__u64 prints = bucket->words[word];

		bucket->words[word] = prints << 16 | print;
		print = prints >> 48;
	}
	return false;
}
