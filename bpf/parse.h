// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Parsing: from a frame to a struct packet, or to the reason why it is none.
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "framing.h"
#include "packet.h"
#include "reasons.h"

// Linux strips any number of priority tags, so a deeper stack must not pass as "not IP".
#define MAX_VLAN_TAGS 4
#define MAX_EXTENSION_HEADERS 8
#define MAX_HEADER_OFFSET 0x3fff
#define MAX_IP_LENGTH 0xffff

#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS 0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

#define VLAN_ID 0x0fff
#define GRE_OPTIONS 0xb000 // checksum, key and sequence number, of four bytes each

struct gre_header {
	__be16 flags;
	__be16 ether_type;
};

struct vlan_tag {
	__be16 control;
	__be16 ether_type;
};

// The eight bytes with which every extension header starts.
struct extension_header {
	__u8 next;
	__u8 length;
	__be16 fragment; // in a fragment header only
	__be32 rest;
};

struct icmp_header {
	__u8 type;
	__u8 rest[7];
};

// peek returns the next size bytes, or NULL if they end beyond the packet or
// beyond the frame's first buffer.
INLINE void *peek(struct xdp_md *context, const struct packet *packet, __u32 size)
{
	__u64 offset = packet->offset;

	if (UNLIKELY(offset + size > packet->end))
		return NULL;
	if (!__builtin_constant_p(offset))
		barrier_var(offset); // the verifier must see the bound on the very register that is added
	if (offset > MAX_HEADER_OFFSET)
		return NULL;

	void *header = (void *)(long)context->data + offset;

	return UNLIKELY(header + size > (void *)(long)context->data_end) ? NULL : header;
}

// frame_at leaves it to the caller to stay within the first buffer.
INLINE void *frame_at(struct xdp_md *context, __u64 offset)
{
	barrier_var(offset);
	return (void *)(long)context->data + (offset & MAX_HEADER_OFFSET);
}

// unreadable says why peek returned NULL.
INLINE enum reason unreadable(const struct packet *packet, __u32 size)
{
	return packet->offset + size > packet->end ? DROP_TRUNCATED : DROP_HEADER_CHAIN;
}

INLINE enum reason skip(struct packet *packet, __u32 size)
{
	packet->offset += size;
	return packet->offset > packet->end ? DROP_TRUNCATED : CARRY_ON;
}

// end_after ends the packet where its IP header says, length bytes on.
INLINE enum reason end_after(struct packet *packet, __u32 length)
{
	if (packet->offset + length > packet->end)
		return DROP_TRUNCATED;
	packet->end = packet->offset + length;
	return CARRY_ON;
}

// note_fragment takes the place in its datagram of what follows the offset.
INLINE enum reason note_fragment(struct packet *packet, __u32 position, bool more, __u32 id)
{
	packet->later_fragment = position != 0;
	packet->fragment = position != 0 || more;
	if (packet->fragment)
		packet->fragment_id = id;
	return position + packet->end - packet->offset > MAX_IP_LENGTH ? DROP_MALFORMED : CARRY_ON;
}

INLINE bool is_whole(const struct iphdr *ip)
{
	return !(ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET));
}

INLINE enum reason parse_ipv4(struct xdp_md *context, struct packet *packet)
{
	struct iphdr *ip = peek(context, packet, sizeof(*ip));

	if (!ip)
		return unreadable(packet, sizeof(*ip));

	__u32 header_length = ip->ihl * 4;
	__u32 length = bpf_ntohs(ip->tot_len);
	__u32 fragment = bpf_ntohs(ip->frag_off);

	if (ip->version != 4 || header_length < sizeof(*ip) || length < header_length)
		return DROP_MALFORMED;
	packet->source = mapped(ip->saddr);
	packet->destination = mapped(ip->daddr);
	packet->protocol = ip->protocol;
	packet->hop_limit = ip->ttl;

	enum reason reason = end_after(packet, length) ?: skip(packet, header_length);

	if (reason != CARRY_ON || is_whole(ip))
		return reason;
	return note_fragment(packet, (fragment & IPV4_FRAGMENT_OFFSET) * 8, fragment & IPV4_MORE_FRAGMENTS, ip->protocol << 16 | ip->id);
}

INLINE enum reason parse_ipv6(struct xdp_md *context, struct packet *packet)
{
	struct ipv6hdr *ip = peek(context, packet, sizeof(*ip));

	if (!ip)
		return unreadable(packet, sizeof(*ip));
	if (ip->version != 6)
		return DROP_MALFORMED;
	packet->ipv6 = true;
	packet->source = *(struct address *)&ip->saddr;
	packet->destination = *(struct address *)&ip->daddr;
	packet->protocol = ip->nexthdr;
	packet->hop_limit = ip->hop_limit;
	packet->offset += sizeof(*ip);
	return end_after(packet, bpf_ntohs(ip->payload_len));
}

INLINE bool is_vlan(__be16 ether_type)
{
	return ether_type == bpf_htons(ETH_P_8021Q) || ether_type == bpf_htons(ETH_P_8021AD);
}

// Each of the next three passes over one framing, and says what follows it.

INLINE enum reason parse_ethernet(struct xdp_md *context, struct packet *packet, __be16 *ether_type)
{
	struct ethhdr *ethernet = peek(context, packet, sizeof(*ethernet));

	if (!ethernet)
		return unreadable(packet, sizeof(*ethernet));
	*ether_type = ethernet->h_proto;
	packet->offset += sizeof(*ethernet);
	return CARRY_ON;
}

// The kernel takes a packet for IP only if it has that version, or a priority tag, which GRE can carry.
INLINE enum reason parse_unframed(struct xdp_md *context, struct packet *packet, __be16 *ether_type)
{
	struct vlan_tag *start = peek(context, packet, sizeof(*start));

	if (!start)
		return unreadable(packet, sizeof(*start));

	__u32 first = bpf_ntohs(start->control), version = first >> 12;
	bool tagged = start->ether_type == bpf_htons(ETH_P_IP) || start->ether_type == bpf_htons(ETH_P_IPV6) || is_vlan(start->ether_type);

	if (version == 4 || version == 6) {
		*ether_type = version == 4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);
		return CARRY_ON;
	}
	return tagged && !(first & VLAN_ID) ? DROP_MALFORMED : PASS_NOT_IP;
}

// The kernel has checked both headers.
INLINE enum reason parse_outer_gre(struct xdp_md *context, struct packet *packet, __be16 *ether_type)
{
	struct iphdr *outer = peek(context, packet, sizeof(*outer));

	if (!outer)
		return unreadable(packet, sizeof(*outer));
	packet->offset += outer->ihl * 4;

	struct gre_header *gre = peek(context, packet, sizeof(*gre));

	if (!gre)
		return unreadable(packet, sizeof(*gre));
	*ether_type = gre->ether_type;
	packet->offset += sizeof(*gre) + 4 * __builtin_popcount(bpf_ntohs(gre->flags) & GRE_OPTIONS);
	return CARRY_ON;
}

// parse_link stops at the IP header, whose type it gives.
INLINE enum reason parse_link(struct xdp_md *context, struct packet *packet, enum framing framing, __be16 *type)
{
	__be16 ether_type = 0;
	enum reason reason = starts_with_ethernet(framing) ? parse_ethernet(context, packet, &ether_type)
			     : framing == FRAMING_NONE     ? parse_unframed(context, packet, &ether_type)
							   : parse_outer_gre(context, packet, &ether_type);

	if (reason != CARRY_ON)
		return reason;
	for (int tags = 0; tags < MAX_VLAN_TAGS && is_vlan(ether_type); tags++) {
		struct vlan_tag *tag = peek(context, packet, sizeof(*tag));

		if (!tag)
			return unreadable(packet, sizeof(*tag));
		ether_type = tag->ether_type;
		packet->offset += sizeof(*tag);
	}
	*type = ether_type;
	return CARRY_ON;
}

INLINE enum reason parse_network(struct xdp_md *context, struct packet *packet)
{
	__be16 ether_type = 0;
	enum reason reason = parse_link(context, packet, packet->framing, &ether_type);

	if (reason != CARRY_ON)
		return reason;
	if (ether_type == bpf_htons(ETH_P_IP))
		return parse_ipv4(context, packet);
	if (ether_type == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(context, packet);
	return is_vlan(ether_type) ? DROP_HEADER_CHAIN : PASS_NOT_IP;
}

// After parsing, this holds only for a later fragment, which hides its protocol.
INLINE bool names_extension(const struct packet *packet)
{
	switch (packet->protocol) {
	case IPPROTO_AH:
		return true;
	case IPPROTO_HOPOPTS:
	case IPPROTO_ROUTING:
	case IPPROTO_FRAGMENT:
	case IPPROTO_DSTOPTS:
		return packet->ipv6;
	default:
		return false;
	}
}

VERIFIED_ALONE int parse_extension(struct xdp_md *context, struct packet *packet)
{
	if (!packet)
		return DROP_MALFORMED;

	struct extension_header *header = peek(context, packet, sizeof(*header));
	__u8 kind = packet->protocol;

	if (!header)
		return unreadable(packet, sizeof(*header));
	packet->protocol = header->next;
	if (packet->ipv6 && header->next == IPPROTO_HOPOPTS)
		return DROP_MALFORMED; // it can only come first
	if (kind == IPPROTO_AH)
		return skip(packet, (header->length + 2) * 4);
	if (kind != IPPROTO_FRAGMENT)
		return skip(packet, (header->length + 1) * 8);
	if (packet->fragment)
		return DROP_MALFORMED; // a second header could deny the first

	__u32 fragment = bpf_ntohs(header->fragment);

	packet->offset += sizeof(*header);
	return note_fragment(packet, fragment & IPV6_FRAGMENT_OFFSET, fragment & IPV6_MORE_FRAGMENTS, header->rest);
}

INLINE enum reason parse_tcp(struct xdp_md *context, struct packet *packet)
{
	struct tcphdr *tcp = peek(context, packet, sizeof(*tcp));

	if (!tcp)
		return unreadable(packet, sizeof(*tcp));
	if (tcp->doff * 4 < sizeof(*tcp))
		return DROP_MALFORMED;
	packet->source_port = tcp->source;
	packet->destination_port = tcp->dest;
	packet->opens_connection = tcp->syn && !tcp->ack;
	return !packet->fragment && packet->offset + tcp->doff * 4 > packet->end ? DROP_TRUNCATED : CARRY_ON;
}

INLINE enum reason parse_udp(struct xdp_md *context, struct packet *packet)
{
	struct udphdr *udp = peek(context, packet, sizeof(*udp));

	if (!udp)
		return unreadable(packet, sizeof(*udp));

	__u32 length = bpf_ntohs(udp->len);

	if (length < sizeof(*udp))
		return DROP_MALFORMED;
	packet->source_port = udp->source;
	packet->destination_port = udp->dest;
	return !packet->fragment && packet->offset + length > packet->end ? DROP_TRUNCATED : CARRY_ON;
}

INLINE enum reason parse_icmp(struct xdp_md *context, struct packet *packet)
{
	struct icmp_header *icmp = peek(context, packet, sizeof(*icmp));

	if (!icmp)
		return unreadable(packet, sizeof(*icmp));
	packet->icmp_type = icmp->type;
	return CARRY_ON;
}

// A first fragment must hold its transport header, or it could hide its ports.
INLINE enum reason parse_transport(struct xdp_md *context, struct packet *packet)
{
	if (packet->later_fragment)
		return CARRY_ON;
	if (packet->protocol == IPPROTO_TCP)
		return parse_tcp(context, packet);
	if (packet->protocol == IPPROTO_UDP)
		return parse_udp(context, packet);
	if (packet->protocol == (packet->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return parse_icmp(context, packet);
	return CARRY_ON;
}

// parse_any fills in a packet that is zero but for its end and its framing.
VERIFIED_ALONE int parse_any(struct xdp_md *context, struct packet *packet)
{
	if (!packet)
		return DROP_MALFORMED;

	enum reason reason = parse_network(context, packet);

	for (int headers = 0; reason == CARRY_ON && !packet->later_fragment && names_extension(packet); headers++) {
		if (headers == MAX_EXTENSION_HEADERS)
			return DROP_HEADER_CHAIN;
		reason = parse_extension(context, packet);
	}
	return reason ?: parse_transport(context, packet);
}

// is_plain_ipv4 holds for nearly every packet: whole TCP or UDP, with no VLAN tag and no IP option.
INLINE bool is_plain_ipv4(struct xdp_md *context)
{
	struct ethhdr *ethernet = (void *)(long)context->data;
	struct iphdr *ip = (void *)(ethernet + 1);

	return (void *)(ip + 1) <= (void *)(long)context->data_end && ethernet->h_proto == bpf_htons(ETH_P_IP) &&
	       ip->version == 4 && ip->ihl == sizeof(*ip) / 4 && is_whole(ip) &&
	       (ip->protocol == IPPROTO_TCP || ip->protocol == IPPROTO_UDP);
}

// parse takes a sound, plain packet through the same steps as any other, but with
// no call, and at offsets that the compiler knows.
INLINE enum reason parse(struct xdp_md *context, __u32 length, struct packet *packet)
{
	enum framing framing = framing_of(context);
	struct packet plain = {.offset = ETH_HLEN, .end = length};

	if (LIKELY(framing == FRAMING_ETHERNET && is_plain_ipv4(context) && !parse_ipv4(context, &plain) &&
		   !parse_transport(context, &plain))) {
		*packet = plain;
		return CARRY_ON;
	}
	*packet = (struct packet){.end = length, .framing = framing};
	return parse_any(context, packet);
}
