// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Looking ahead: a SYN of a flood waits for memory twice, for its source's buckets and
// for the kernel's table of connections. Asked for together, they arrive together.
// No verdict depends on this.
#pragma once

#include "sketch.h"
#include "sockets.h"

// Whether the last SYN on this CPU needed its socket. So SYNs that limits drop,
// or that the kernel answers, pay for no look-up.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, bool);
} socket_wanted SEC(".maps");

INLINE const struct bucket *bucket_for(const volatile struct meter *meter, __u64 source)
{
	return meter->interval ? bucket_of(meter, scramble(source ^ meter->seed)) : NULL;
}

// look_ahead takes a SYN that is about to meet a limit.
VERIFIED_ALONE int look_ahead(struct xdp_md *context, struct packet *syn, __u64 limit, __u64 source)
{
	bool *wanted = bpf_map_lookup_elem(&socket_wanted, &(__u32){0});

	if (!syn || limit >= MAX_LIMITS || !wanted || !*wanted)
		return 0;
	*wanted = false;

	struct bpf_sock_tuple tuple = {};
	__u32 size = describe_flow(&tuple, syn, syn->source_port);
	const struct bucket *connections = bucket_for(&policy.limits[limit].new_connections, source);
	const struct bucket *packets = bucket_for(&policy.limits[limit].packets, source);

	barrier(); // BPF has no prefetch, and a CPU runs only so far beyond a load that waits
	if (connections)
		read_cell(connections, 0);
	if (packets)
		read_cell(packets, 0);
	syn->receiver = find_tcp(context, &tuple, size);
	syn->knows_receiver = true;
	return 0;
}

// receiver_of says what would receive a SYN.
INLINE enum socket_kind receiver_of(struct xdp_md *context, const struct packet *syn)
{
	bool *wanted = bpf_map_lookup_elem(&socket_wanted, &(__u32){0});

	if (wanted)
		*wanted = true;
	return syn->knows_receiver ? syn->receiver : find_socket(context, syn, syn->source_port);
}
