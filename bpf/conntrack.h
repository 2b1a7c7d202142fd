// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who opened a flow, according to the kernel's connection tracking.
#pragma once

#include <linux/in.h>

#include "packet.h"

#include <bpf/bpf_core_read.h>

enum opener {
	OPENER_UNKNOWN,
	OPENER_PEER,
	OPENER_HOST, // or something behind it, such as a container
	OPENER_PROBABLY_HOST,
};

// The fields that we read of the kernel's own types. The loader finds their offsets.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct net {
	struct {
		unsigned int defrag_ipv4_users;
		unsigned int defrag_ipv6_users;
	} nf;
};

struct net_device {
	struct {
		struct net *net;
	} nd_net;
};

struct xdp_rxq_info {
	struct net_device *dev;
};

struct xdp_buff {
	struct xdp_rxq_info *rxq;
};

struct nf_conn {
	union {
		struct {
			struct {
				__u8 flags;
			} seen[2];
		} tcp;
	} proto;
};
#pragma clang attribute pop

// The form of Linux 6.1, which later versions still accept.
struct bpf_ct_opts {
	__s32 netns_id;
	__s32 error;
	__u8 l4proto;
	__u8 dir;
	__u8 reserved[2];
};

#define IP_CT_DIR_REPLY 1
#define IP_CT_TCP_FLAG_BE_LIBERAL 0x08

struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32, struct bpf_ct_opts *, __u32) __ksym;
void bpf_ct_release(struct nf_conn *) __ksym;
void *bpf_cast_to_kern_ctx(void *) __ksym __weak;

// Tracking turns reassembly on for as long as it runs, so a namespace that does
// not reassemble tracks nothing. Linux 6.1 gives the program no way to ask.
INLINE bool may_be_tracked(struct xdp_md *context, const struct packet *packet)
{
	if (!bpf_cast_to_kern_ctx)
		return true;

	struct xdp_buff *frame = bpf_cast_to_kern_ctx(context);
	struct net *net = frame->rxq->dev->nd_net.net;

	if (!packet->ipv6)
		return net->nf.defrag_ipv4_users;
	barrier(); // merged into one load, the two offsets could not be relocated
	return !bpf_core_field_exists(net->nf.defrag_ipv6_users) || net->nf.defrag_ipv6_users;
}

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

// Where the kernel refuses this function, the loader puts OPENER_UNKNOWN in its place.
VERIFIED_ALONE int tracked_opener(struct xdp_md *context, const struct packet *packet)
{
	if (!packet || !may_be_tracked(context, packet))
		return OPENER_UNKNOWN;

	struct bpf_sock_tuple tuple = {};
	struct bpf_ct_opts options = {.netns_id = BPF_F_CURRENT_NETNS, .l4proto = packet->protocol};
	__u32 size = describe_flow(&tuple, packet, packet->source_port);
	struct nf_conn *flow = bpf_xdp_ct_lookup(context, &tuple, size, &options, sizeof(options));

	if (!flow)
		return OPENER_UNKNOWN;

	// If tracking missed the handshake, it calls whoever spoke next the opener,
	// and stops checking the window.
	bool guessed = packet->protocol == IPPROTO_TCP && (flow->proto.tcp.seen[0].flags & IP_CT_TCP_FLAG_BE_LIBERAL);

	bpf_ct_release(flow);
	if (options.dir == IP_CT_DIR_REPLY)
		return guessed ? OPENER_PROBABLY_HOST : OPENER_HOST;
	return guessed ? OPENER_UNKNOWN : OPENER_PEER;
}
