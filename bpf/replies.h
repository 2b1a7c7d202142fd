// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Replies: packets for a TCP or connected UDP socket that this host opened.
// A socket look-up is dear, so only a packet about to be dropped is tested.
#pragma once

#include "policy.h"
#include "services.h"

enum socket_kind {
	SOCKET_NONE,
	SOCKET_CONNECTED,
	SOCKET_SERVER, // listening, or UDP with no peer
};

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
	__u32 size;

	if (packet->ipv6) {
		*(struct address *)tuple.ipv6.saddr = packet->source;
		*(struct address *)tuple.ipv6.daddr = packet->destination;
		tuple.ipv6.sport = source_port;
		tuple.ipv6.dport = packet->destination_port;
		size = sizeof(tuple.ipv6);
	} else {
		tuple.ipv4.saddr = packet->source.words[3];
		tuple.ipv4.daddr = packet->destination.words[3];
		tuple.ipv4.sport = source_port;
		tuple.ipv4.dport = packet->destination_port;
		size = sizeof(tuple.ipv4);
	}
	return packet->protocol == IPPROTO_TCP ? find_tcp(context, &tuple, size) : find_udp(context, &tuple, size);
}

VERIFIED_ALONE int is_reply(struct xdp_md *context, const struct packet *packet)
{
	// A datagram's later fragments have no ports, so passing its first would gain nothing.
	if (!packet || packet->fragment || packet->opens_connection)
		return false;

	__u32 port = bpf_ntohs(packet->destination_port);

	if (port < policy.first_client_port || port > policy.last_client_port || is_for_service(packet))
		return false;
	// An accepted socket looks like a client's, but shares its port with a server.
	// No connection comes from port 0, so that look-up can only find the server.
	return find_socket(context, packet, packet->source_port) == SOCKET_CONNECTED &&
	       find_socket(context, packet, 0) == SOCKET_NONE;
}
