// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Matching: from a packet to the rules and limits that it fits. The loader cuts
// each field's values into spans, within which the same ones fit. A packet costs
// one binary search for each field, and the results are intersected.
#pragma once

#include "lists.h"
#include "parse.h"
#include "policy.h"

#define RULE_WORDS (MAX_RULES / 64)
#define MAX_SEARCH_STEPS 18

// The values of what a later fragment does not tell.
enum unknown {
	UNKNOWN_PROTOCOL = 1 << 8,
	UNKNOWN_PORT = 1 << 16,
};

// A bit for each rule, and in the last word one for each limit.
struct matches {
	__u64 words[RULE_WORDS + 1];
};

// A span lasts until the next one starts. A field's first starts at 0.
struct span {
	struct list_key start;
	struct matches matches;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1); // the loader sets the number of spans
	__type(key, __u32);
	__type(value, struct span);
} spans SEC(".maps");

// By interface index, which the loader keeps up with; 0 stands for all others.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, struct matches);
} rule_interfaces SEC(".maps");

// What fits a packet so far. The words beyond those that hold rules mean nothing.
struct matching {
	struct matches left;
	__u64 rule_words;
};

INLINE void intersect(struct matching *matching, const struct matches *others)
{
	__u64 words = matching->rule_words;

	matching->left.words[RULE_WORDS] &= others->words[RULE_WORDS];
#pragma unroll
	for (int i = 0; i < RULE_WORDS; i++) {
		if (i >= words)
			break;
		matching->left.words[i] &= others->words[i];
	}
}

VERIFIED_ALONE int search_field(struct matching *matching, __u64 field, __u64 high, __u64 low)
{
	if (!matching || field >= FIELDS)
		return 0;

	__u32 first = policy.fields[field].first, count = policy.fields[field].count;
	const struct span *span;

	for (int step = 0; step < MAX_SEARCH_STEPS && count > 1; step++) {
		__u32 middle = first + count / 2;

		span = bpf_map_lookup_elem(&spans, &(__u32){middle});
		if (!span)
			return 0;
		if (span->start.high < high || (span->start.high == high && span->start.low <= low))
			first = middle;
		count -= count / 2;
	}
	span = bpf_map_lookup_elem(&spans, &(__u32){first});
	if (span)
		intersect(matching, &span->matches);
	return 0;
}

// match_field keeps the matches that fit the field's value.
INLINE void match_field(struct matching *matching, enum field field, __u64 high, __u64 low)
{
	if (policy.fields[field].count)
		search_field(matching, field, high, low);
}

INLINE void match_port(struct matching *matching, enum field field, const struct packet *packet, __be16 port)
{
	match_field(matching, field, 0, packet->later_fragment ? UNKNOWN_PORT : bpf_ntohs(port));
}

INLINE void match_address(struct matching *matching, enum field ipv4, enum field ipv6, const struct address *address)
{
	struct list_key key = list_key(address, false);

	if (is_ipv4(address))
		match_field(matching, ipv4, key.high, key.low);
	else
		match_field(matching, ipv6, key.high, key.low);
}

INLINE void match_interface(struct matching *matching, __u32 interface)
{
	const struct matches *fitting = bpf_map_lookup_elem(&rule_interfaces, &interface);

	if (!fitting)
		fitting = bpf_map_lookup_elem(&rule_interfaces, &(__u32){0});
	if (fitting)
		intersect(matching, fitting);
}

// match takes a matching in which all bits are left.
VERIFIED_ALONE int match(struct xdp_md *context, const struct packet *packet, struct matching *matching)
{
	if (!packet || !matching)
		return 0;
	match_field(matching, FIELD_PROTOCOL, 0, names_extension(packet) ? UNKNOWN_PROTOCOL : packet->protocol);
	match_port(matching, FIELD_PORT, packet, packet->destination_port);
	match_port(matching, FIELD_SOURCE_PORT, packet, packet->source_port);
	match_address(matching, FIELD_FROM_IPV4, FIELD_FROM_IPV6, &packet->source);
	match_address(matching, FIELD_TO_IPV4, FIELD_TO_IPV6, &packet->destination);
	if (policy.has_interface_rules)
		match_interface(matching, context->ingress_ifindex);
	return 0;
}
