// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Replies: packets of a TCP or UDP flow that this host, or a container on it, opened.
// A look-up is dear, so only a packet about to be dropped is tested.
#pragma once

#include "balancers.h"
#include "conntrack.h"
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
	__u32 size = describe_flow(&tuple, packet, source_port);

	return packet->protocol == IPPROTO_TCP ? find_tcp(context, &tuple, size) : find_udp(context, &tuple, size);
}

// local_opener says who opened the connected socket that would receive the packet.
INLINE enum opener local_opener(struct xdp_md *context, const struct packet *packet)
{
	if (find_socket(context, packet, packet->source_port) != SOCKET_CONNECTED)
		return OPENER_UNKNOWN;
	// An accepted socket looks like a client's, but shares its port with a server.
	// No connection comes from port 0, so that look-up can only find the server.
	return find_socket(context, packet, 0) == SOCKET_NONE ? OPENER_HOST : OPENER_PEER;
}

INLINE bool is_for_client_port(const struct packet *packet)
{
	__u32 port = bpf_ntohs(packet->destination_port);

	return port >= policy.first_client_port && port <= policy.last_client_port;
}

INLINE bool is_reply(struct xdp_md *context, const struct packet *packet)
{
	// A datagram's later fragments have no ports, so passing its first would gain nothing.
	if (!packet->destination_port || packet->fragment || packet->opens_connection || is_for_bound_service(packet))
		return false;
	// Nothing is bound to a steered port, so the host may still give it to a client.
	if (!is_for_client_port(packet) && is_for_steered_service(packet))
		return false;
	if (is_for_balancer(packet))
		return false;

	switch (tracked_opener(context, packet)) {
	case OPENER_HOST:
		return true;
	case OPENER_PEER:
		return false;
	case OPENER_PROBABLY_HOST:
		return local_opener(context, packet) != OPENER_PEER;
	default:
		return is_for_client_port(packet) && local_opener(context, packet) == OPENER_HOST;
	}
}
