// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counters: each packet adds one to its reason, its interface, and the list, rule
// or limit that decided. They are kept for each CPU, so they need no atomic instructions.
#pragma once

#include "policy.h"
#include "reasons.h"

#define MAX_INTERFACES 256

struct traffic {
	__u64 packets;
	__u64 bytes;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, REASON_SLOTS);
	__type(key, enum reason);
	__type(value, __u64);
} reasons SEC(".maps");

// The drops that observing spared.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, REASON_SLOTS);
	__type(key, enum reason);
	__type(value, __u64);
} observed SEC(".maps");

// The loader hands out the places from 1. During a switch two policies hold some.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1 + 2 * ACTIONS);
	__type(key, __u32);
	__type(value, __u64);
} hits SEC(".maps");

// By interface index, for the low ones that NICs have: an array costs no call.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, MAX_INTERFACES);
	__type(key, __u32);
	__type(value, struct traffic);
} low_interfaces SEC(".maps");

// By any other interface index. The program adds entries itself, because a bond's packets
// arrive under its members' indexes; the loader removes them.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, MAX_INTERFACES);
	__type(key, __u32);
	__type(value, struct traffic);
} interfaces SEC(".maps");

INLINE struct traffic *traffic_of(__u32 interface)
{
	struct traffic *traffic = bpf_map_lookup_elem(&low_interfaces, &interface);

	if (LIKELY(traffic))
		return traffic;
	traffic = bpf_map_lookup_elem(&interfaces, &interface);
	if (traffic)
		return traffic;
	bpf_map_update_elem(&interfaces, &interface, &(struct traffic){}, BPF_NOEXIST);
	return bpf_map_lookup_elem(&interfaces, &interface);
}

INLINE void increment(void *counters, __u32 index)
{
	__u64 *packets = bpf_map_lookup_elem(counters, &index);

	if (packets)
		*packets += 1;
}

INLINE void count_observed(enum reason reason, __u16 hit)
{
	increment(&observed, reason);
	if (hit)
		increment(&hits, hit);
}

INLINE void count(struct xdp_md *context, enum reason reason, __u16 hit, __u32 length)
{
	increment(&reasons, reason);
	if (hit)
		increment(&hits, hit);

	struct traffic *traffic = traffic_of(context->ingress_ifindex);

	if (traffic) {
		traffic->packets += 1;
		traffic->bytes += length;
	}
}
