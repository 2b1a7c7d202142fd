// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Gives each new connection to the less loaded of two workers.
#include "base.h"

#define MAX_WORKERS 1024
#define TCP_FLAGS_OFFSET 13
#define TCP_SYN 0x02
// A period is 2^30 ns, about a second: longer than a handshake.
#define PERIOD_SHIFT 30

// One cache line for each worker. internal/loads is the engine's view of it.
// The engine could write anything here, so no field is an index or a bound.
struct worker_load {
	// The engine writes these: the client connections that are open, and a
	// count of all that it has accepted.
	__u32 open;
	__u32 accepted;
	// The program writes these: what accepted will be once the handshakes in
	// progress have finished, and the period of that estimate.
	__u32 expected;
	__u32 period;
	__u8 padding[48];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, MAX_WORKERS);
	__type(key, __u32);
	__type(value, struct worker_load);
} worker_loads SEC(".maps");

// For one address after another, each worker's socket. A REUSEPORT_SOCKARRAY
// would keep a socket to itself, and sk_lookup needs it in a sockmap too.
// The loader sizes this map and the next.
struct {
	__uint(type, BPF_MAP_TYPE_SOCKMAP);
	__uint(max_entries, 1);
	// Sizes, not types: the kernel takes 30 ms to refuse a sockmap with BTF.
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} worker_sockets SEC(".maps");

// From any socket's cookie to where its address begins in worker_sockets.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} group_starts SEC(".maps");

// At least 2.
volatile const __u32 workers;

// The engine learns of a connection a round trip after its SYN. Without those
// on their way, every SYN of that time would go to the same worker. Some never
// arrive, so each period starts afresh. A race between CPUs loses a few counts.
INLINE __s32 estimate(struct worker_load *load, __u32 period)
{
	if (load->period != period) {
		load->period = period;
		load->expected = load->accepted;
	}
	return load->open + load->expected - load->accepted;
}

INLINE bool is_syn(const struct sk_reuseport_md *context)
{
	const __u8 *flags = context->data + TCP_FLAGS_OFFSET;
	return (void *)(flags + 1) <= context->data_end && *flags & TCP_SYN;
}

// It never drops: where it selects no socket, the kernel's hash does.
SEC("sk_reuseport")
int choose_worker(struct sk_reuseport_md *context)
{
	__u64 cookie = bpf_get_socket_cookie(context->sk);
	const __u32 *start = bpf_map_lookup_elem(&group_starts, &cookie);
	__u32 chosen = bpf_get_prandom_u32() % workers;
	__u32 other = (chosen + 1 + bpf_get_prandom_u32() % (workers - 1)) % workers;
	struct worker_load *load = bpf_map_lookup_elem(&worker_loads, &chosen);
	struct worker_load *other_load = bpf_map_lookup_elem(&worker_loads, &other);
	if (!start || !load || !other_load)
		return SK_PASS;

	__u32 period = bpf_ktime_get_coarse_ns() >> PERIOD_SHIFT;
	if (estimate(other_load, period) < estimate(load, period)) {
		chosen = other;
		load = other_load;
	}
	__u32 socket = *start + chosen;
	if (!bpf_sk_select_reuseport(context, &worker_sockets, &socket, 0) && is_syn(context))
		__sync_fetch_and_add(&load->expected, 1);
	return SK_PASS;
}

char licence[] SEC("license") = "Dual MIT/GPL";
