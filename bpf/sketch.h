// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The sketch: each source's debt to a meter, in a fixed space.
//
// A seeded hash gives a source a bucket and a fingerprint. A cell holds a
// fingerprint and, above it, the time at which that source's debt is paid off
// (the generic cell rate algorithm). A newcomer takes the cell with the least
// debt, so forged sources displace one another and heavy ones stay.
// loader/sketch.go reads the same cells.
#pragma once

#include "policy.h"

enum sketch_shape {
	SKETCH_BUCKETS = 1 << 15, // for each meter
	SKETCH_CELLS = 8,         // in a bucket, which is one cache line
	SKETCH_FINGERPRINT_BITS = 16,
	SKETCH_TICK_BITS = 3, // a tick is 8 ns, so the 48 bits of time wrap in 26 days
	SKETCH_SLACK_SECONDS = 60,
};

#define FINGERPRINT_MASK ((1ULL << SKETCH_FINGERPRINT_BITS) - 1)

struct bucket {
	__u64 cells[SKETCH_CELLS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); // the loader makes room for each meter
	__type(key, __u32);
	__type(value, struct bucket);
} sketch SEC(".maps");

INLINE __u64 sketch_time(__u64 nanoseconds)
{
	return nanoseconds >> SKETCH_TICK_BITS << SKETCH_FINGERPRINT_BITS;
}

// The finalizer of SplitMix64.
INLINE __u64 scramble(__u64 bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

INLINE struct bucket *bucket_of(const volatile struct meter *meter, __u64 hash)
{
	__u32 index = meter->first_bucket + (hash >> SKETCH_FINGERPRINT_BITS) % SKETCH_BUCKETS;

	return bpf_map_lookup_elem(&sketch, &index);
}

INLINE bool belongs_to(__u64 cell, __u64 hash)
{
	return ((cell ^ hash) & FINGERPRINT_MASK) == 0;
}

// A time further ahead than any debt could reach has wrapped round from the
// past. The slack is for CPUs that raced, or read the clock later than this one.
INLINE __u64 debt_in(__u64 cell, const volatile struct meter *meter, __u64 now)
{
	__u64 debt = (cell & ~FINGERPRINT_MASK) - now;

	return debt > meter->tolerance + 4 * meter->interval + sketch_time(SKETCH_SLACK_SECONDS * 1000000000ULL) ? 0 : debt;
}

INLINE __u64 read_cell(const struct bucket *bucket, int index)
{
	return *(const volatile __u64 *)&bucket->cells[index];
}

INLINE bool is_over(const volatile struct meter *meter, __u64 source, __u64 now)
{
	if (!meter->interval)
		return false;

	__u64 hash = scramble(source ^ meter->seed);
	const struct bucket *bucket = bucket_of(meter, hash);

	for (int i = 0; bucket && i < SKETCH_CELLS; i++) {
		__u64 cell = read_cell(bucket, i);

		if (belongs_to(cell, hash))
			return debt_in(cell, meter, now) > meter->tolerance;
	}
	return false;
}

// cell_for returns the source's own cell, or else the one with the least debt.
INLINE __u64 *cell_for(struct bucket *bucket, const volatile struct meter *meter, __u64 hash, __u64 now)
{
	__u64 *lightest = bucket->cells, least = -1;

	for (int i = 0; i < SKETCH_CELLS; i++)
		if (belongs_to(read_cell(bucket, i), hash))
			return &bucket->cells[i];
	for (int i = 0; i < SKETCH_CELLS && least; i++) {
		__u64 debt = debt_in(read_cell(bucket, i), meter, now);

		if (debt < least) {
			least = debt;
			lightest = &bucket->cells[i];
		}
	}
	return lightest;
}

// charge adds one packet to the debt. It is atomic, so what racing CPUs admit
// beyond the tolerance is paid for afterwards.
INLINE void charge(const volatile struct meter *meter, __u64 source, __u64 now)
{
	if (!meter->interval)
		return;

	__u64 hash = scramble(source ^ meter->seed);
	struct bucket *bucket = bucket_of(meter, hash);

	if (!bucket)
		return;

	__u64 *cell = cell_for(bucket, meter, hash, now);
	__u64 seen = *(volatile __u64 *)cell;

	if (!belongs_to(seen, hash) || !debt_in(seen, meter, now)) {
		__u64 found = __sync_val_compare_and_swap(cell, seen, (now + meter->interval) | (hash & FINGERPRINT_MASK));

		if (found == seen || !belongs_to(found, hash))
			return;
	}
	__sync_fetch_and_add(cell, meter->interval);
}
