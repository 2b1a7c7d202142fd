// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which server a flow gets: the one that the flow table remembers, or else Maglev's.
// loader/balancer_flows.go reads the same tables in the same way.
#pragma once

#include <linux/in.h>

#include "balancers.h"
#include "sketch.h"

enum balancer_shape {
	MAGLEV_SLOTS = 65521, // a prime
	MAGLEV_ROW = 32,      // slots in one of the array's values
	MAGLEV_ROWS = 2048,   // for each balancer
	FLOW_BUCKETS = 1 << 16,
	FLOW_CELLS = 8, // in a bucket, which is one cache line
	// A cell's fields, from the lowest bit. The rest is the fingerprint.
	FLOW_SERVER_BITS = 12,
	FLOW_STAGE_BITS = 2,
	FLOW_TIME_BITS = 22,
	FLOW_TICK_BITS = 30, // a tick is 1.07 s, so the time wraps in 52 days
	UDP_IDLE_TICKS = 56, // a minute
};

// An open flow outlasts a new or closed one unless it has been idle for this much longer.
#define OPEN_FLOW_ADVANTAGE 8192

enum flow_stage {
	FLOW_NEW, // one packet so far, like most forged flows
	FLOW_OPEN,
	FLOW_CLOSED,
};

// One word, so that CPUs never see half of another's write and need no lock.
union flow {
	struct {
		__u64 server : FLOW_SERVER_BITS; // its place; 0 is none
		__u64 stage : FLOW_STAGE_BITS;
		__u64 seen : FLOW_TIME_BITS;
		__u64 fingerprint : 64 - FLOW_SERVER_BITS - FLOW_STAGE_BITS - FLOW_TIME_BITS;
	};
	__u64 cell;
};

struct flow_bucket {
	__u64 cells[FLOW_CELLS];
};

struct maglev_row {
	__u16 servers[MAGLEV_ROW];
};

struct server {
	struct address address;
	struct address source; // of the outer header
	__u8 ethernet[12];     // to, then from
	__u32 interface;       // 0 while the server admits no flow
	__u16 vlan;
	__u16 mtu;
	__u16 balancer; // its number
	__u8 wrapper;   // the outer header's size; 0 for direct return
	__u8 admits;    // only for the loader
};

// Being mappable aligns the values to cache lines.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct flow_bucket);
} flows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct maglev_row);
} maglev SEC(".maps");

// By place, which a server keeps from one policy to the next.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct server);
} servers SEC(".maps");

// What a packet does to its flow.
enum flow_event {
	FLOW_CONTINUES,
	FLOW_CLOSES,
	FLOW_IS_QUOTED, // by an ICMP error, which anyone can forge, so it changes nothing
};

INLINE __u64 hash_client(const struct packet *packet, __u64 seed)
{
	const __u32 *words = packet->source.words;

	seed = scramble(seed ^ ((__u64)words[1] << 32 | words[0]));
	seed = scramble(seed ^ ((__u64)words[3] << 32 | words[2]));
	return scramble(seed ^ packet->source_port);
}

// The hash has no seed, so that every node chooses alike.
INLINE __u32 ask_maglev(const struct packet *packet, __u32 balancer)
{
	__u32 slot = (hash_client(packet, 0) >> 32) * MAGLEV_SLOTS >> 32;
	const struct maglev_row *row = bpf_map_lookup_elem(&maglev, &(__u32){balancer * MAGLEV_ROWS + slot / MAGLEV_ROW});

	barrier_var(slot); // the verifier must see the remainder taken
	return row ? row->servers[slot % MAGLEV_ROW] : 0;
}

INLINE __u32 idle_ticks(union flow flow, __u32 now)
{
	return (now - flow.seen) & ((1 << FLOW_TIME_BITS) - 1);
}

// A SYN starts afresh, or a client that reuses a port would return to a draining server.
INLINE bool still_holds(union flow flow, const struct packet *packet, __u32 balancer, __u32 now)
{
	const struct server *server = bpf_map_lookup_elem(&servers, &(__u32){flow.server});

	if (!server || !server->interface || server->balancer != balancer)
		return false;
	return packet->protocol == IPPROTO_TCP ? !packet->opens_connection : idle_ticks(flow, now) <= UDP_IDLE_TICKS;
}

// weakest_cell returns the cell that a newcomer takes. It has no branches for the verifier to multiply.
VERIFIED_ALONE int weakest_cell(const struct flow_bucket *bucket, __u32 now)
{
	__s64 weakest = 0;

	if (!policy.has_balancers || !bucket)
		return 0;
	for (int cell = 0; cell < FLOW_CELLS; cell++) {
		union flow flow = {.cell = bucket->cells[cell]};
		__s64 unused = ((__u64)flow.server - 1) >> 63, frail = ~flow.stage & FLOW_OPEN;

		barrier_var(unused);

		__s64 weakness = (unused << 32 | (idle_ticks(flow, now) + frail * OPEN_FLOW_ADVANTAGE)) * FLOW_CELLS + cell;
		__s64 weaker = (weakest - weakness) >> 63;

		barrier_var(weaker);
		weakest ^= (weakest ^ weakness) & weaker;
	}
	return weakest & (FLOW_CELLS - 1);
}

// choose_server returns a server's place, or 0.
INLINE __u32 choose_server(const struct packet *packet, const struct balancer *balancer, enum flow_event event)
{
	__u64 hash = hash_client(packet, balancer->seed);
	struct flow_bucket *bucket = bpf_map_lookup_elem(&flows, &(__u32){hash % FLOW_BUCKETS});
	union flow next = {.cell = hash}, flow = {};
	__u64 cell;

	if (!bucket)
		return 0;
	next.seen = bpf_ktime_get_coarse_ns() >> FLOW_TICK_BITS;
	for (cell = 0; cell < FLOW_CELLS; cell++) {
		flow.cell = ((volatile __u64 *)bucket->cells)[cell];
		if (flow.fingerprint == next.fingerprint)
			break;
	}
	if (cell < FLOW_CELLS && still_holds(flow, packet, balancer->number, next.seen)) {
		next.server = flow.server;
		next.stage = flow.stage == FLOW_CLOSED ? FLOW_CLOSED : FLOW_OPEN;
	} else {
		next.server = ask_maglev(packet, balancer->number);
		next.stage = FLOW_NEW;
	}
	if (event == FLOW_CLOSES)
		next.stage = FLOW_CLOSED;
	if (event == FLOW_IS_QUOTED || !next.server || next.cell == flow.cell)
		return next.server;
	if (cell == FLOW_CELLS)
		cell = weakest_cell(bucket, next.seen);
	barrier_var(cell);
	((volatile __u64 *)bucket->cells)[cell % FLOW_CELLS] = next.cell;
	return next.server;
}
