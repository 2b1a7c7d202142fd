// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Bans: sources that are dropped until a time. Only the loader writes them.
#pragma once

#include "balancers.h"
#include "services.h"

// The first three are in the hash table, the ranges in the trie.
enum ban_kind {
	BAN_IPV4_ADDRESS,
	BAN_IPV6_ADDRESS,
	BAN_IPV6_SUBNET, // a /64
	BAN_IPV4_RANGE,
	BAN_IPV6_RANGE,
	BAN_KINDS,
};

#define BAN_KIND_BITS 32

struct ban_key {
	__u32 length; // in bits, of the kind and the address together
	enum ban_kind kind;
	struct address address;
};

// Times are nanoseconds since boot; 0 is no ban.
struct ban {
	__u64 host_until;
	__u64 service_until;
	__u32 length; // the key's, which a trie's look-up does not return
};

// The loader sets the capacity of both tables. They take memory as they fill.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, struct ban_key);
	__type(value, struct ban);
} bans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, struct ban_key);
	__type(value, struct ban);
} ban_ranges SEC(".maps");

#define BAN_GROUP_BITS 8

// The number of bans of each kind, and in each group of the hash table's keys.
// One with none costs no look-up, which in a table this sparse is a cache miss.
struct ban_counts {
	__u32 of[BAN_KINDS];
	__u32 in_group[1 << BAN_GROUP_BITS];
};

// The loader computes the same.
INLINE __u32 ban_group(const struct address *address)
{
	const __u32 *words = address->words;

	return (words[0] ^ words[1] ^ words[2] ^ words[3]) * 0x9e3779b1U >> (32 - BAN_GROUP_BITS);
}

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct ban_counts);
} ban_counts SEC(".maps");

// A search gathers the latest expiry, for each scope, of all bans on an address.
struct ban_search {
	struct ban_key key;
	__u64 host_until;
	__u64 service_until;
};

INLINE void gather(struct ban_search *search, const struct ban *ban)
{
	if (ban->host_until > search->host_until)
		search->host_until = ban->host_until;
	if (ban->service_until > search->service_until)
		search->service_until = ban->service_until;
}

INLINE void gather_exact(struct ban_search *search, const struct ban_counts *counts, enum ban_kind kind, __u32 bits,
			 struct address address)
{
	if (!counts->of[kind] || !counts->in_group[ban_group(&address)])
		return;
	search->key = (struct ban_key){BAN_KIND_BITS + bits, kind, address};

	const struct ban *ban = bpf_map_lookup_elem(&bans, &search->key);

	if (ban)
		gather(search, ban);
}

// A trie returns only its longest match, so each turn asks for a shorter one.
static long gather_next_range(__u32 turn, struct ban_search *search)
{
	const struct ban *ban = bpf_map_lookup_elem(&ban_ranges, &search->key);

	if (!ban)
		return 1;
	gather(search, ban);
	search->key.length = ban->length - 1;
	return 0;
}

INLINE void gather_ranges(struct ban_search *search, enum ban_kind kind, struct address address)
{
	search->key = (struct ban_key){BAN_KIND_BITS + 128, kind, address};
	bpf_loop(128, gather_next_range, search, 0);
}

INLINE void gather_bans(struct ban_search *search, const struct address *source)
{
	const struct ban_counts *counts = SOLE_VALUE(ban_counts);

	if (is_ipv4(source)) {
		gather_exact(search, counts, BAN_IPV4_ADDRESS, 128, *source);
		if (counts->of[BAN_IPV4_RANGE])
			gather_ranges(search, BAN_IPV4_RANGE, *source);
		return;
	}
	gather_exact(search, counts, BAN_IPV6_ADDRESS, 128, *source);
	gather_exact(search, counts, BAN_IPV6_SUBNET, 64, (struct address){{source->words[0], source->words[1]}});
	if (counts->of[BAN_IPV6_RANGE])
		gather_ranges(search, BAN_IPV6_RANGE, *source);
}

VERIFIED_ALONE int search_bans(const struct packet *packet)
{
	struct ban_search search = {};

	if (!packet)
		return false;
	gather_bans(&search, &packet->source);
	if (!search.host_until && !search.service_until)
		return false; // without reading the clock

	__u64 now = bpf_ktime_get_boot_ns();

	return search.host_until > now || (search.service_until > now && (is_for_service(packet) || is_for_balancer(packet)));
}

INLINE bool may_be_banned(const struct address *source)
{
	const struct ban_counts *counts = SOLE_VALUE(ban_counts);

	if (LIKELY(is_ipv4(source)))
		return counts->in_group[ban_group(source)] | counts->of[BAN_IPV4_RANGE];
	return counts->of[BAN_IPV6_ADDRESS] | counts->of[BAN_IPV6_SUBNET] | counts->of[BAN_IPV6_RANGE];
}

INLINE bool is_banned(const struct packet *packet)
{
	return UNLIKELY(may_be_banned(&packet->source)) && search_bans(packet);
}
