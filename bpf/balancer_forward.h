// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Forwarding: from a packet that the firewall passed to a frame for a server.
#pragma once

#include "balancer_flows.h"
#include "balancer_icmp.h"
#include "counters.h"

// By the servers' places.
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct traffic);
} server_traffic SEC(".maps");

// ip_start finds the IP header again, so that other packets need not pay for remembering it.
VERIFIED_ALONE int ip_start(struct xdp_md *context, enum framing framing)
{
	struct packet link = {.end = MAX_IP_LENGTH};
	__be16 ether_type;

	if (policy.has_balancers)
		parse_link(context, &link, framing, &ether_type);
	return link.offset;
}

// A switch floods another node's frames for a server that has gone quiet. Two
// nodes that forwarded those, or broadcasts, would pass them back and forth for ever.
INLINE bool is_overheard(struct xdp_md *context, const struct server *server)
{
	const __u16 *to = (void *)(long)context->data, *theirs = (const __u16 *)server->ethernet;

	if ((void *)(to + 3) > (void *)(long)context->data_end)
		return true;
	return *(const __u8 *)to & 1 || !((to[0] ^ theirs[0]) | (to[1] ^ theirs[1]) | (to[2] ^ theirs[2]));
}

// wrap writes the outer header. It copies the traffic class, ECN included (RFC 6040).
INLINE bool wrap(void *outer, void *end, const struct server *server, bool ipv6, __u32 length)
{
	__u8 protocol = ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP;
	__u32 shift = ipv6 ? 4 : 0;

	if (server->wrapper == sizeof(struct ipv6hdr)) {
		struct ipv6hdr *ip = outer;
		__be16 *inner = (void *)(ip + 1);

		if ((void *)(inner + 1) > end)
			return false;
		fill_ipv6(ip, &server->source, &server->address, protocol, length);
		*(__be16 *)ip |= bpf_htons((bpf_ntohs(*inner) >> shift & 0xff) << 4);
		return true;
	}

	struct iphdr *ip = outer;
	__be16 *inner = (void *)(ip + 1);

	if ((void *)(inner + 1) > end)
		return false;
	fill_ipv4(ip, &server->source, &server->address, protocol, length);
	ip->tos = bpf_ntohs(*inner) >> shift;
	ip->frag_off = 0; // nobody here would hear a router's "too big", so let it fragment
	ip->id = bpf_get_prandom_u32();
	ip->check = checksum(sum_words(ip, sizeof(*ip)));
	return true;
}

// spend_hop ends the loop of two nodes that have each other for a server, where no router would.
INLINE bool spend_hop(void *header, void *end, bool ipv6)
{
	struct ipv6hdr *v6 = header;
	struct iphdr *v4 = header;

	if ((void *)(v4 + 1) > end) // both fields lie within the shorter header
		return false;
	if (ipv6) {
		v6->hop_limit--;
		return true;
	}

	__u32 check = v4->check + bpf_htons(0x0100);

	v4->check = check + (check >= 0xffff); // RFC 1624
	v4->ttl--;
	return true;
}

// readdress replaces all that comes before the IP header at start.
INLINE bool readdress(struct xdp_md *context, const struct packet *packet, const struct server *server, __u32 start)
{
	__u32 vlan = server->vlan, wrapper = server->wrapper;
	int surplus = start - ETH_HLEN - (vlan ? sizeof(struct vlan_tag) : 0) - wrapper;

	if (surplus && bpf_xdp_adjust_head(context, surplus))
		return false;

	void *frame = (void *)(long)context->data, *end = (void *)(long)context->data_end;
	__be16 *ether_type = frame + sizeof(server->ethernet);

	if (frame + ETH_HLEN + sizeof(struct vlan_tag) > end)
		return false;
	__builtin_memcpy(__builtin_assume_aligned(frame, 2), server->ethernet, sizeof(server->ethernet));
	if (vlan) {
		*ether_type++ = bpf_htons(ETH_P_8021Q);
		*ether_type++ = bpf_htons(vlan);
	}
	*ether_type = (wrapper ? wrapper == sizeof(struct ipv6hdr) : packet->ipv6) ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	if (!wrapper)
		return spend_hop(ether_type + 1, end, packet->ipv6);
	return wrap(ether_type + 1, end, server, packet->ipv6, packet->end - start);
}

VERIFIED_ALONE int send_on(struct xdp_md *context, struct packet *packet, __u32 place)
{
	if (!policy.has_balancers || !packet)
		return CARRY_ON;

	const struct server *server = bpf_map_lookup_elem(&servers, &place);
	struct traffic *traffic = bpf_map_lookup_elem(&server_traffic, &place);

	if (!server || !traffic)
		return DROP_NO_SERVER;

	// The loader may be filling or clearing the entry, and a client would remember a wrong MTU.
	__u32 mtu = *(const volatile __u16 *)&server->mtu;

	if (!server->interface || !mtu)
		return DROP_NO_SERVER;
	if (packet->framing == FRAMING_ETHERNET && is_overheard(context, server))
		return CARRY_ON;
	if (!server->wrapper && packet->hop_limit <= 1)
		return DROP_HOP_LIMIT;

	__u32 start = ip_start(context, packet->framing), length = packet->end - start, room = mtu - server->wrapper;

	if (length > room)
		return answer_too_big(context, packet, start, room);
	if (!readdress(context, packet, server, start))
		return DROP_TOO_BIG;
	traffic->packets += 1;
	traffic->bytes += length;
	packet->redirected = server->interface != context->ingress_ifindex;
	if (packet->redirected)
		bpf_redirect(server->interface, 0);
	return FORWARD_BALANCER;
}

#define NOT_BALANCED (-1)
#define FRAGMENTED (-2)

// find_server returns one of those two, or a server's place, or 0 if there is none.
VERIFIED_ALONE int find_server(struct xdp_md *context, const struct packet *flow, bool quoted)
{
	if (!policy.has_balancers || !flow)
		return NOT_BALANCED;

	const struct balancer *balancer = balancer_for(flow);

	if (!balancer)
		return NOT_BALANCED;
	if (quoted)
		return choose_server(flow, balancer, FLOW_IS_QUOTED);
	if (flow->fragment)
		return FRAGMENTED;

	const struct tcphdr *tcp = flow->protocol == IPPROTO_TCP ? peek(context, flow, sizeof(*tcp)) : NULL;

	return choose_server(flow, balancer, tcp && (tcp->fin || tcp->rst) ? FLOW_CLOSES : FLOW_CONTINUES);
}

VERIFIED_ALONE int find_quoted_server(struct xdp_md *context, const struct packet *error)
{
	struct packet flow = {};

	if (!policy.has_balancers)
		return NOT_BALANCED;
	return read_quote(context, error, &flow) ? find_server(context, &flow, true) : NOT_BALANCED;
}

// balance returns CARRY_ON for a packet that is no balancer's.
INLINE enum reason balance(struct xdp_md *context, struct packet *packet)
{
	int found = is_icmp_error(packet) ? find_quoted_server(context, packet) : find_server(context, packet, false);

	if (found == NOT_BALANCED)
		return CARRY_ON;
	return found == FRAGMENTED ? DROP_FRAGMENT : send_on(context, packet, found);
}
