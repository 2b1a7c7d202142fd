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

INLINE bool may_be_for_client(const struct note_index *index, const struct packet *packet)
{
	return is_for_client_port(packet) && !port_has(index, packet, PORT_SERVED);
}

// An accepted socket looks like a client's, but shares its port with a server.
// No connection comes from port 0, so this look-up can only find the server.
INLINE bool has_server(struct xdp_md *context, const struct packet *packet)
{
	return find_socket(context, packet, 0) != SOCKET_NONE;
}

// is_for_client_socket needs no note, so it holds for a connection that is older
// than the notes, was crowded out of them, or leaves by an unfiltered interface.
INLINE bool is_for_client_socket(struct xdp_md *context, struct note_index *index, const struct packet *packet)
{
	if (!may_be_for_client(index, packet) || find_socket(context, packet, packet->source_port) != SOCKET_CONNECTED)
		return false;
	if (packet->protocol == IPPROTO_UDP && recall(BOOK_HEARD, hash_caller(index, packet)) == NOTE_BRIEF) {
		mark_port(index, packet, PORT_SERVED); // a server has connected to its caller
		return false;
	}
	return !has_server(context, packet);
}

VERIFIED_ALONE int look_up_reply(struct xdp_md *context, const struct packet *packet)
{
	struct note_index *index = SOLE_VALUE(note_index);

	if (!packet)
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
	const struct note_index *index = SOLE_VALUE(note_index);

	if (!(packet->later_fragment || is_for_client_port(packet) || port_has(index, packet, PORT_OPENED)))
		return false;
	return look_up_reply(context, packet);
}

// note_arrival takes a datagram or fragment that passes. A datagram does not say whether it
// asks or answers, so egress must learn from here that the peer spoke first.
VERIFIED_ALONE int note_arrival(struct xdp_md *context, const struct packet *packet, enum reason reason)
{
	struct note_index *index = SOLE_VALUE(note_index);

	if (!packet || !packet->destination_port)
		return 0;
	if (reason == PASS_REPLY || was_opened_here(index, packet)) {
		if (packet->fragment) // even if nothing would have dropped this one, a limit may drop the next
			vouch_for_fragments(index, packet);
		return 0;
	}
	if (packet->protocol != IPPROTO_UDP)
		return 0;

	__u64 caller = hash_caller(index, packet);

	if (!may_be_for_client(index, packet) || recall(BOOK_HEARD, caller) == NOTE_BRIEF)
		return note(BOOK_HEARD, caller, NOTE_BRIEF);

	enum socket_kind receiver = find_socket(context, packet, packet->source_port);

	if (receiver == SOCKET_NONE)
		return note(BOOK_HEARD, caller, NOTE_UNCLAIMED);
	if (receiver == SOCKET_SERVER || has_server(context, packet))
		return note(BOOK_HEARD, caller, NOTE_BRIEF);
	if (packet->fragment) // of a reply to a connected client, however long that was silent
		vouch_for_fragments(index, packet);
	return 0;
}
