// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Egress: from a packet that leaves to a note on who opened its flow. It runs
// behind any NAT, and so sees the addresses and ports that replies will have.
#pragma once

#include "fragments.h"
#include "parse.h"

#define TCP_FLAGS_OFFSET 13
#define FLAG_FIN 0x01
#define FLAG_SYN 0x02
#define FLAG_RST 0x04
#define FLAG_ACK 0x10

// Offsets count from the IP header, so the interface's framing does not matter.
INLINE bool read_sent(struct __sk_buff *sent, __u32 offset, void *into, __u32 size)
{
	return !bpf_skb_load_bytes_relative(sent, offset, into, size, BPF_HDR_START_NET);
}

INLINE bool read_sent_ipv4(struct __sk_buff *sent, struct packet *flow)
{
	struct iphdr ip;

	if (!read_sent(sent, 0, &ip, sizeof(ip)) || ip.version != 4 || ip.frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET))
		return false;
	flow->source = mapped(ip.daddr);
	flow->destination = mapped(ip.saddr);
	flow->protocol = ip.protocol;
	flow->offset = ip.ihl * 4;
	return true;
}

INLINE bool read_sent_ipv6(struct __sk_buff *sent, struct packet *flow)
{
	struct ipv6hdr ip;

	if (!read_sent(sent, 0, &ip, sizeof(ip)) || ip.version != 6)
		return false;
	flow->ipv6 = true;
	flow->source = *(struct address *)&ip.daddr;
	flow->destination = *(struct address *)&ip.saddr;
	flow->protocol = ip.nexthdr;
	flow->offset = sizeof(ip);
	return true;
}

VERIFIED_ALONE int skip_sent_extension(struct __sk_buff *sent, struct packet *flow)
{
	struct extension_header header;

	if (!flow || !read_sent(sent, flow->offset, &header, sizeof(header)))
		return false;
	if (flow->protocol == IPPROTO_FRAGMENT && header.fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
		return false;
	flow->offset += flow->protocol == IPPROTO_AH ? (header.length + 2) * 4 : (header.length + 1) * 8;
	flow->protocol = header.next;
	return true;
}

// read_sent_network describes, in a zeroed flow, the packets that would answer this one.
INLINE bool read_sent_network(struct __sk_buff *sent, struct packet *flow)
{
	__be16 type = sent->protocol; // under two VLAN tags, that of the inner

	if (!((type == bpf_htons(ETH_P_IP) || is_vlan(type)) && read_sent_ipv4(sent, flow)) &&
	    !((type == bpf_htons(ETH_P_IPV6) || is_vlan(type)) && read_sent_ipv6(sent, flow)))
		return false;
	for (int headers = 0; names_extension(flow); headers++)
		if (headers == MAX_EXTENSION_HEADERS || !skip_sent_extension(sent, flow))
			return false;
	return true;
}

INLINE enum book book_for(struct __sk_buff *sent)
{
	return sent->ingress_ifindex ? BOOK_FORWARDED : BOOK_OWN;
}

INLINE void note_segment(struct __sk_buff *sent, struct note_index *index, const struct packet *flow, __u8 flags)
{
	bool opens = (flags & (FLAG_SYN | FLAG_ACK)) == FLAG_SYN;

	if (flags & FLAG_SYN)
		mark_port(index, flow, opens ? PORT_OPENED : PORT_SERVED);
	if (!port_has(index, flow, PORT_OPENED))
		return; // all that the proxy sends to its clients

	enum book book = book_for(sent);
	__u64 hash = hash_flow(index, flow);

	if (opens) {
		note(book, hash, NOTE_BRIEF);
		return;
	}

	enum note known = recall(book, hash);

	if (!known || (known == NOTE_CLOSING && flags & FLAG_RST)) // the peer can draw resets for ever
		return;
	if (flags & FLAG_SYN) // the peer has opened a new connection between the same ports
		note(book, hash, NOTE_NONE);
	else
		note(book, hash, known == NOTE_CLOSING || flags & (FLAG_FIN | FLAG_RST) ? NOTE_CLOSING : NOTE_LASTING);
}

// is_from_plain_socket says whether XDP's look-up would find the socket that sends.
INLINE bool is_from_plain_socket(struct __sk_buff *sent, const struct packet *flow)
{
	struct bpf_sock *socket = sent->sk;

	if (!socket || sent->ingress_ifindex)
		return false;
	socket = bpf_sk_fullsock(socket);
	return socket && !socket->bound_dev_if && socket->src_port == bpf_ntohs(flow->destination_port);
}

// answers_peer says whether a datagram of no flow of ours belongs to one of the peer's.
INLINE bool answers_peer(struct __sk_buff *sent, const struct note_index *index, const struct packet *flow, __u64 caller)
{
	switch (recall(BOOK_HEARD, caller)) {
	case NOTE_NONE: // a flood must not turn a server's answers into questions
		return port_has(index, flow, PORT_SERVED) && may_have_forgotten(BOOK_HEARD, caller);
	case NOTE_UNCLAIMED: // nor a forger, by speaking first to every port, questions into answers
		return !is_from_plain_socket(sent, flow);
	default:
		return true;
	}
}

VERIFIED_ALONE int note_datagram(struct __sk_buff *sent, const struct packet *flow)
{
	struct note_index *index = SOLE_VALUE(note_index);

	if (!flow)
		return 0;

	__u64 caller = hash_caller(index, flow);

	if (!was_opened_here(index, flow) && answers_peer(sent, index, flow, caller)) {
		mark_port(index, flow, PORT_SERVED);
		note(BOOK_HEARD, caller, NOTE_BRIEF);
		return 0;
	}
	mark_port(index, flow, PORT_OPENED);
	if (note(book_for(sent), hash_flow(index, flow), NOTE_BRIEF))
		expect_fragments(hash_peer(index, flow));
	return 0;
}

// read_departure completes what read_sent_network begins, for TCP and UDP.
INLINE bool read_departure(struct __sk_buff *sent, struct packet *flow, __u8 *tcp_flags)
{
	union {
		__be16 ports[2];
		__u8 bytes[TCP_FLAGS_OFFSET + 1];
	} header = {};

	if (!read_sent_network(sent, flow))
		return false;
	if (flow->protocol == IPPROTO_TCP ? !read_sent(sent, flow->offset, &header, sizeof(header.bytes))
	    : flow->protocol != IPPROTO_UDP || !read_sent(sent, flow->offset, &header, sizeof(header.ports)))
		return false;
	flow->destination_port = header.ports[0];
	flow->source_port = header.ports[1];
	*tcp_flags = header.bytes[TCP_FLAGS_OFFSET];
	return true;
}

INLINE void note_departure(struct __sk_buff *sent)
{
	struct note_index *index = SOLE_VALUE(note_index);
	struct packet flow = {};
	__u8 tcp_flags;

	if (!read_departure(sent, &flow, &tcp_flags))
		return;
	if (flow.protocol == IPPROTO_TCP)
		note_segment(sent, index, &flow, tcp_flags);
	else
		note_datagram(sent, &flow);
}

// note_answer takes a datagram that is known to belong to a flow of the peer's.
// Egress may already have seen one like it, and taken it for a question.
INLINE void note_answer(struct __sk_buff *sent)
{
	struct note_index *index = SOLE_VALUE(note_index);
	struct packet flow = {};
	__u8 tcp_flags;

	if (!read_departure(sent, &flow, &tcp_flags))
		return;
	note(BOOK_HEARD, hash_caller(index, &flow), NOTE_BRIEF);

	__u64 hash = hash_flow(index, &flow);

	for (enum book book = BOOK_OWN; book <= BOOK_FORWARDED; book++)
		if (recall(book, hash))
			note(book, hash, NOTE_NONE);
}
