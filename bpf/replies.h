// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Replies: packets of a TCP or UDP flow that this host, or a container on it, opened.
// egress.h notes those flows.
#pragma once

#include "balancers.h"
#include "fragments.h"
#include "policy.h"
#include "reasons.h"
#include "services.h"
#include "sockets.h"

INLINE bool is_for_client_port(const struct packet *packet)
{
	__u32 port = bpf_ntohs(packet->destination_port);

	return port >= policy.first_client_port && port <= policy.last_client_port;
}

// is_for_client_socket needs no note, so it holds for a connection that is older
// than the notes, was crowded out of them, or leaves by an unfiltered interface.
INLINE bool is_for_client_socket(struct xdp_md *context, const struct note_index *index, const struct packet *packet)
{
	if (!is_for_client_port(packet) || port_has(index, packet, PORT_SERVED))
		return false;
	// An accepted socket looks like a client's, but shares its port with a server.
	// No connection comes from port 0, so that look-up can only find the server.
	return find_socket(context, packet, packet->source_port) == SOCKET_CONNECTED && find_socket(context, packet, 0) == SOCKET_NONE;
}

VERIFIED_ALONE int look_up_reply(struct xdp_md *context, const struct packet *packet)
{
	struct note_index *index = the_index();

	if (!packet || !index)
		return false;
	if (packet->later_fragment)
		return continues_reply(index, packet);
	if (!packet->destination_port || packet->opens_connection)
		return false;
	if (!was_opened_here(index, packet) && !is_for_client_socket(context, index, packet))
		return false;
	return !is_for_bound_service(packet) && !is_for_balancer(packet);
}

// is_reply costs a flood on a server's port one bit, and no call.
INLINE bool is_reply(struct xdp_md *context, const struct packet *packet)
{
	const struct note_index *index = the_index();

	if (!index || !(packet->later_fragment || is_for_client_port(packet) || port_has(index, packet, PORT_OPENED)))
		return false;
	return look_up_reply(context, packet);
}

// note_arrival takes a datagram or fragment that passes. A datagram does not say whether it
// asks or answers, so egress must learn from here that the peer spoke first.
VERIFIED_ALONE int note_arrival(struct xdp_md *context, const struct packet *packet, enum reason reason)
{
	struct note_index *index = the_index();

	if (!packet || !index || !packet->destination_port)
		return 0;
	if (reason == PASS_REPLY || was_opened_here(index, packet)) {
		if (packet->fragment) // even if nothing would have dropped this one, a limit may drop the next
			vouch_for_fragments(index, packet);
		return 0;
	}
	if (packet->protocol != IPPROTO_UDP)
		return 0;

	__u64 caller = hash_caller(index, packet);
	bool unclaimed = is_for_client_port(packet) && !port_has(index, packet, PORT_SERVED) && recall(BOOK_HEARD, caller) != NOTE_BRIEF &&
			 find_socket(context, packet, packet->source_port) == SOCKET_NONE;

	return note(BOOK_HEARD, caller, unclaimed ? NOTE_UNCLAIMED : NOTE_BRIEF);
}
