// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Notes: what the programs remember of flows, in a fixed space.
//
// A seeded hash gives a subject a bucket and a fingerprint. A cell holds the
// fingerprint, the note's kind and the time of its last renewal.
#pragma once

#include <linux/in.h>

#include "packet.h"
#include "sketch.h"

#define NOTE_CELLS 8 // in a bucket, which is one cache line
#define NOTE_TIME_BITS 28
#define NOTE_KIND_BITS 3
#define NOTE_FINGERPRINT_SHIFT (NOTE_TIME_BITS + NOTE_KIND_BITS)
#define NOTE_TICK_BITS 30     // of nanoseconds: about a second
#define WORN_OUT (1 << 19)    // the ticks of the longest life
#define BOOK_BUCKETS (1 << 14)
#define FRAGMENT_BUCKETS (1 << 11)

// Each writer has a book of its own, so that none can crowd out another's notes.
enum book {
	BOOK_OWN,       // flows that the host opened
	BOOK_FORWARDED, // flows that something behind it opened
	BOOK_HEARD,     // UDP flows that a peer opened, or a forger
	BOOK_FRAGMENTS,
};

enum note {
	NOTE_NONE,
	NOTE_FLEETING,  // lasts 8 ticks
	NOTE_BRIEF,     // 128 ticks, as do the next two
	NOTE_CLOSING,   // a TCP connection after our FIN or reset
	NOTE_UNCLAIMED, // a datagram for a port that had no socket
	NOTE_LASTING,   // six days
};

struct note_bucket {
	__u64 cells[NOTE_CELLS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); // which aligns the buckets
	__uint(max_entries, BOOK_FRAGMENTS * BOOK_BUCKETS + FRAGMENT_BUCKETS);
	__type(key, __u32);
	__type(value, struct note_bucket);
} notes SEC(".maps");

// What a local port has ever done. No flood can erase these bits.
enum port_role {
	PORT_OPENED = 1, // a flow; any other port costs no look-up
	PORT_SERVED = 2, // a flow that a peer opened
};

#define EARLY_SLOTS 256

struct note_index {
	__u64 seed;
	__u64 early_fragments[EARLY_SLOTS]; // see fragments.h
	__u32 port_roles[(1 << 16) / 8];    // for each port, two bits of TCP and two of UDP
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct note_index);
} note_index SEC(".maps");

// The functions below see each flow as its arriving packets do: the source is the peer.

INLINE __u32 role_shift(const struct packet *flow)
{
	return flow->destination_port % 8 * 4 + (flow->protocol == IPPROTO_TCP ? 0 : 2);
}

INLINE bool port_has(const struct note_index *index, const struct packet *flow, enum port_role role)
{
	return index->port_roles[flow->destination_port / 8] >> role_shift(flow) & role;
}

INLINE void mark_port(struct note_index *index, const struct packet *flow, enum port_role role)
{
	if (!port_has(index, flow, role))
		__sync_fetch_and_or(&index->port_roles[flow->destination_port / 8], role << role_shift(flow));
}

INLINE __u64 hash_address(__u64 hash, const struct address *address)
{
	const __u32 *words = address->words;

	return scramble(scramble(hash ^ ((__u64)words[0] << 32 | words[1])) ^ ((__u64)words[2] << 32 | words[3]));
}

// hash_caller leaves out our address, since a server may answer from another than was asked.
INLINE __u64 hash_caller(const struct note_index *index, const struct packet *flow)
{
	__u64 rest = (__u64)flow->ipv6 << 40 | (__u64)flow->protocol << 32 | (__u32)flow->source_port << 16 | flow->destination_port;

	return hash_address(scramble(index->seed ^ rest), &flow->source);
}

INLINE __u64 hash_flow(const struct note_index *index, const struct packet *flow)
{
	return hash_address(hash_caller(index, flow), &flow->destination);
}

INLINE __u64 note_time(void)
{
	return bpf_ktime_get_coarse_ns() >> NOTE_TICK_BITS;
}

INLINE enum note kind_of(__u64 cell)
{
	return cell >> NOTE_TIME_BITS & ((1 << NOTE_KIND_BITS) - 1);
}

INLINE bool is_about(__u64 cell, __u64 hash)
{
	return (cell ^ hash) >> NOTE_FINGERPRINT_SHIFT == 0;
}

// wear is the share of its life that a note has used, where WORN_OUT is all. The
// present tick counts, so brief notes displace no lasting one of the last hour.
// It has no branch, because the verifier would follow each for every cell.
INLINE __u64 wear(__u64 cell, __u64 now)
{
	const __u64 shifts = 31ULL << 8 * NOTE_NONE | 16ULL << 8 * NOTE_FLEETING | 12ULL << 8 * NOTE_BRIEF |
			     12ULL << 8 * NOTE_CLOSING | 12ULL << 8 * NOTE_UNCLAIMED;

	return ((now + 1 - cell) & ((1 << NOTE_TIME_BITS) - 1)) << (shifts >> 8 * kind_of(cell) & 31);
}

INLINE volatile __u64 *cells_for(enum book book, __u64 hash)
{
	__u32 bucket = book * BOOK_BUCKETS + (hash & ((book == BOOK_FRAGMENTS ? FRAGMENT_BUCKETS : BOOK_BUCKETS) - 1));

	return bpf_map_lookup_elem(&notes, &bucket);
}

// recall returns the kind of the note on a subject, unless it has worn out.
VERIFIED_ALONE int recall(enum book book, __u64 hash)
{
	volatile __u64 *cells = cells_for(book, hash);

	for (int i = 0; cells && i < NOTE_CELLS; i++) {
		__u64 cell = cells[i];

		if (is_about(cell, hash))
			return wear(cell, note_time()) > WORN_OUT ? NOTE_NONE : kind_of(cell);
	}
	return NOTE_NONE;
}

// note takes the subject's own cell, or else the most worn. It returns false if the
// cell says the same already, so that CPUs share a busy flow's cache line in peace.
VERIFIED_ALONE int note(enum book book, __u64 hash, enum note kind)
{
	volatile __u64 *cells = cells_for(book, hash);
	__u64 now = note_time(), worst = 0;
	__u64 fresh = hash >> NOTE_FINGERPRINT_SHIFT << NOTE_FINGERPRINT_SHIFT | (__u64)kind << NOTE_TIME_BITS | now;

	if (!cells)
		return false;
	for (int i = 0; i < NOTE_CELLS; i++) {
		__u64 cell = cells[i];

		if (cell == fresh)
			return false;
		if (is_about(cell, hash)) {
			cells[i] = fresh;
			return true;
		}
	}
	for (int i = 0; i < NOTE_CELLS; i++) {
		__u64 candidate = wear(cells[i], now) * NOTE_CELLS + i;

		worst = candidate > worst ? candidate : worst;
	}
	barrier_var(worst); // the verifier must see the bound
	cells[worst % NOTE_CELLS] = fresh;
	return true;
}

// may_have_forgotten says whether a subject's note could have been displaced. In a
// book whose notes all live equally long, that leaves its bucket full until it is due.
VERIFIED_ALONE int may_have_forgotten(enum book book, __u64 hash)
{
	volatile __u64 *cells = cells_for(book, hash);
	__u64 now = note_time();

	for (int i = 0; cells && i < NOTE_CELLS; i++)
		if (wear(cells[i], now) > WORN_OUT)
			return false;
	return true;
}

INLINE bool was_opened_here(const struct note_index *index, const struct packet *flow)
{
	if (!port_has(index, flow, PORT_OPENED))
		return false;

	__u64 hash = hash_flow(index, flow);

	return recall(BOOK_OWN, hash) || recall(BOOK_FORWARDED, hash);
}
