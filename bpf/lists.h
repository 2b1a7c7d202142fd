// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Lists: from an address to the set of lists that hold it. The Go package
// loader/lists compiles the table and explains its shape.
#pragma once

#include "packet.h"

#define LIST_MAX_DEPTH 12
#define LIST_CHILD (1U << 31) // marks a slot's value as a node's index, not a set's place
#define SETS_PER_NODE 8

// An address belongs to root first + min((its top 64 bits - base) >> shift, last).
struct list_roots {
	__u64 base;
	__u32 first, last, shift;
};

struct list_key {
	__u64 high, low;
};

// A search takes the first slot whose last address is not below the wanted one.
union list_node {
	struct {
		__u32 magic, version, nodes, prefixes;
		struct list_roots ipv4, ipv6;
	} header;
	struct {
		__u32 last[7], unused, values[8];
	} ipv4;
	struct {
		struct list_key last[3];
		__u32 values[4];
	} ipv6;
	__u64 sets[SETS_PER_NODE];
};

_Static_assert(sizeof(union list_node) == 64, "a node is one cache line");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); // the loader sets the table's size
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union list_node));
} lists SEC(".maps");

// A copy of the table's first node, which takes no look-up.
const volatile union list_node list_head = {};

INLINE const union list_node *list_node(__u32 index)
{
	return bpf_map_lookup_elem(&lists, &index);
}

INLINE __u32 list_root(const volatile struct list_roots *roots, __u64 high)
{
	__u64 base = roots->base, last = roots->last;
	__u64 step = high > base ? (high - base) >> roots->shift : 0;

	return roots->first + (step < last ? step : last);
}

// It counts borrows, because a flood's random sources would mispredict branches.
INLINE __u32 search_ipv4(const union list_node *node, __u64 address)
{
	__u64 slot = 0;

#pragma unroll
	for (int i = 0; i < 7; i++) {
		__u64 difference = node->ipv4.last[i] - address;

		barrier_var(difference);
		slot += difference >> 63;
	}
	return node->ipv4.values[slot];
}

INLINE __u32 search_ipv6(const union list_node *node, struct list_key address)
{
#pragma unroll
	for (int slot = 0; slot < 3; slot++) {
		const struct list_key *last = &node->ipv6.last[slot];

		if (last->high > address.high || (last->high == address.high && last->low >= address.low))
			return node->ipv6.values[slot];
	}
	return node->ipv6.values[3];
}

INLINE struct list_key list_key(const struct address *address, bool ipv4)
{
	const __be32 *words = address->words;

	if (ipv4)
		return (struct list_key){.high = (__u64)bpf_ntohl(words[3]) << 32};
	return (struct list_key){
		.high = (__u64)bpf_ntohl(words[0]) << 32 | bpf_ntohl(words[1]),
		.low = (__u64)bpf_ntohl(words[2]) << 32 | bpf_ntohl(words[3]),
	};
}

// list_place returns the place of the address's set, or 0 if no list holds it.
INLINE __u32 list_place(const struct address *address, bool ipv4)
{
	struct list_key key = list_key(address, ipv4);
	__u32 index = list_root(ipv4 ? &list_head.header.ipv4 : &list_head.header.ipv6, key.high);

	for (int depth = 0; depth < LIST_MAX_DEPTH; depth++) {
		const union list_node *node = list_node(index);

		if (!node)
			break;

		__u32 value = ipv4 ? search_ipv4(node, key.high >> 32) : search_ipv6(node, key);

		if (LIKELY(!(value & LIST_CHILD)))
			return value;
		index = value & ~LIST_CHILD;
	}
	return 0;
}

// lists_holding has bit i set if list i holds the address.
INLINE __u64 lists_holding(const struct address *address)
{
	if (!list_head.header.prefixes)
		return 0;

	// Each family gets a loop of its own.
	__u32 place = LIKELY(is_ipv4(address)) ? list_place(address, true) : list_place(address, false);
	const union list_node *node = place ? list_node(place / SETS_PER_NODE) : NULL;

	return node ? node->sets[place % SETS_PER_NODE] : 0;
}
