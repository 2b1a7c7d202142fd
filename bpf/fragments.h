// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fragments of replies. Only the first has ports, so it vouches for those with its identifier.
//
// One that overtakes the first looks like a stranger's, and drops. Once that has cost
// a reply, the peer's later fragments pass for a while, and the next try arrives.
// Without a first fragment that passes, they still reach no socket.
#pragma once

#include "notes.h"

#define REORDERS (1ULL << 32) // a subject that no identifier equals

INLINE __u64 hash_peer(const struct note_index *index, const struct packet *flow)
{
	return hash_address(hash_address(index->seed + flow->ipv6, &flow->source), &flow->destination);
}

// expect_fragments keeps the fragments of all other peers at one look-up, and no write.
INLINE void expect_fragments(__u64 peer)
{
	note(BOOK_FRAGMENTS, peer, NOTE_BRIEF);
}

// vouch_for_fragments takes the first fragment of a reply.
INLINE void vouch_for_fragments(struct note_index *index, const struct packet *first)
{
	__u64 peer = hash_peer(index, first), datagram = scramble(peer ^ first->fragment_id);

	expect_fragments(peer);
	note(BOOK_FRAGMENTS, datagram, NOTE_FLEETING);
	if (index->early_fragments[peer % EARLY_SLOTS] == datagram)
		note(BOOK_FRAGMENTS, scramble(peer ^ REORDERS), NOTE_BRIEF);
}

INLINE bool continues_reply(struct note_index *index, const struct packet *later)
{
	__u64 peer = hash_peer(index, later), datagram = scramble(peer ^ later->fragment_id);

	if (!recall(BOOK_FRAGMENTS, peer))
		return false;
	if (recall(BOOK_FRAGMENTS, datagram))
		return true;
	index->early_fragments[peer % EARLY_SLOTS] = datagram;
	return recall(BOOK_FRAGMENTS, scramble(peer ^ REORDERS));
}
