// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Destinations: a table from any prefix and port range to a number.
//
// A trie matches on one prefix only. So the loader cuts the ports into spans, each
// of which every range covers whole or not at all, and the span leads the trie's key.
#pragma once

#include "packet.h"

#define PAGE_PORTS 256

struct port_page {
	__u16 spans[PAGE_PORTS]; // 0: no range has this port
};

struct destination_key {
	__u32 length; // in bits, of all that follows
	__u16 span;
	__u16 ipv6; // keeps ::/0 from covering IPv4
	struct address address;
};

// The loader sets the size of both maps.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct port_page);
} port_spans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_RDONLY_PROG);
	__uint(max_entries, 1);
	__type(key, struct destination_key);
	__type(value, __u32);
} destinations SEC(".maps");

INLINE struct destination_key key_for(const struct address *address, bool ipv6, __u16 span)
{
	return (struct destination_key){8 * (sizeof(struct destination_key) - sizeof(__u32)), span, ipv6, *address};
}

INLINE __u32 *find_destination(const struct address *address, bool ipv6, __u16 port)
{
	struct port_page *page = bpf_map_lookup_elem(&port_spans, &(__u32){port / PAGE_PORTS});

	if (!page || !page->spans[port % PAGE_PORTS])
		return NULL;

	struct destination_key key = key_for(address, ipv6, page->spans[port % PAGE_PORTS]);

	return bpf_map_lookup_elem(&destinations, &key);
}
