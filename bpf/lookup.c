// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The sk_lookup program: a new TCP connection to a steered destination goes to its
// listener, whatever that is bound to. It drops nothing.

#include <linux/in.h>

#include "destinations.h"

char licence[] SEC("license") = "Dual MIT/GPL";

// One socket of each listener, by the number that its destinations have.
struct {
	__uint(type, BPF_MAP_TYPE_SOCKMAP);
	__uint(max_entries, 1); // the loader sets the number of sockets
	// Sizes, not types: the kernel is slow to refuse a sockmap with BTF.
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} listeners SEC(".maps");

SEC("sk_lookup")
int cutwater_lookup(struct bpf_sk_lookup *context)
{
	const __u32 ipv4_family = 2; // AF_INET, which no kernel header exports
	bool ipv6 = context->family != ipv4_family;
	// Both are read, and word by word: the verifier refuses a computed offset into the context.
	const volatile struct bpf_sk_lookup *fields = context;
	struct address address = {{fields->local_ip6[0], fields->local_ip6[1], fields->local_ip6[2], fields->local_ip6[3]}};
	__be32 ipv4 = fields->local_ip4;

	if (context->protocol != IPPROTO_TCP)
		return SK_PASS;
	if (!ipv6)
		address = mapped(ipv4);

	__u32 *number = find_destination(&address, ipv6, context->local_port);
	struct bpf_sock *listener = number ? bpf_map_lookup_elem(&listeners, number) : NULL;

	if (listener) {
		// With no flags, an earlier program's choice stands, and the
		// listener's SO_REUSEPORT group still picks among its sockets.
		bpf_sk_assign(context, listener, 0);
		bpf_sk_release(listener);
	}
	return SK_PASS;
}
