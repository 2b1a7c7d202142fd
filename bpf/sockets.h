// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Sockets: which of the host's would receive a packet.
#pragma once

#include <linux/in.h>

#include "packet.h"

enum socket_kind {
	SOCKET_NONE,
	SOCKET_CONNECTED,
	SOCKET_SERVER, // listening, or UDP with no peer
};

// describe_flow fills in a zeroed tuple, and returns the size of what it filled.
INLINE __u32 describe_flow(struct bpf_sock_tuple *tuple, const struct packet *packet, __be16 source_port)
{
	if (packet->ipv6) {
		*(struct address *)tuple->ipv6.saddr = packet->source;
		*(struct address *)tuple->ipv6.daddr = packet->destination;
		tuple->ipv6.sport = source_port;
		tuple->ipv6.dport = packet->destination_port;
		return sizeof(tuple->ipv6);
	}
	tuple->ipv4.saddr = packet->source.words[3];
	tuple->ipv4.daddr = packet->destination.words[3];
	tuple->ipv4.sport = source_port;
	tuple->ipv4.dport = packet->destination_port;
	return sizeof(tuple->ipv4);
}

// The two helpers return different types, so each needs code of its own.
INLINE enum socket_kind find_tcp(struct xdp_md *context, struct bpf_sock_tuple *tuple, __u32 size)
{
	struct bpf_sock *socket = bpf_skc_lookup_tcp(context, tuple, size, BPF_F_CURRENT_NETNS, 0);

	if (!socket)
		return SOCKET_NONE;

	bool listening = socket->state == BPF_TCP_LISTEN;

	bpf_sk_release(socket);
	return listening ? SOCKET_SERVER : SOCKET_CONNECTED;
}

INLINE enum socket_kind find_udp(struct xdp_md *context, struct bpf_sock_tuple *tuple, __u32 size)
{
	struct bpf_sock *socket = bpf_sk_lookup_udp(context, tuple, size, BPF_F_CURRENT_NETNS, 0);

	if (!socket)
		return SOCKET_NONE;

	bool has_peer = socket->dst_port != 0;

	bpf_sk_release(socket);
	return has_peer ? SOCKET_CONNECTED : SOCKET_SERVER;
}

// find_socket says what would receive the packet if it came from source_port.
INLINE enum socket_kind find_socket(struct xdp_md *context, const struct packet *packet, __be16 source_port)
{
	struct bpf_sock_tuple tuple = {};
	__u32 size = describe_flow(&tuple, packet, source_port);

	return packet->protocol == IPPROTO_TCP ? find_tcp(context, &tuple, size) : find_udp(context, &tuple, size);
}
