// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The balancers' ICMP: errors about a server's packets, and our own "too big".
#pragma once

#include "answers.h"
#include "essential.h"
#include "parse.h"
#include "policy.h"

#define ICMP4_FRAGMENTATION_NEEDED 4
#define ICMP6_TOO_BIG 2

struct too_big {
	__u8 type;
	__u8 code;
	__sum16 check;
	__be32 mtu;
	__u32 quote[32];
};

INLINE bool is_icmp_error(const struct packet *packet)
{
	return is_icmp_answer(packet) && !packet->fragment &&
	       packet->icmp_type != (packet->ipv6 ? ICMP6_ECHO_REPLY : ICMP4_ECHO_REPLY);
}

INLINE bool is_same_address(const struct address *a, const struct address *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) | (a->words[2] ^ b->words[2]) |
		 (a->words[3] ^ b->words[3]));
}

// read_quote describes, in a zeroed flow, the client's side of what an error quotes.
VERIFIED_ALONE int read_quote(struct xdp_md *context, const struct packet *error, struct packet *flow)
{
	__be16 ports[2];

	if (!policy.has_balancers || !error || !flow)
		return false;
	flow->offset = error->offset + sizeof(struct icmp_header);
	flow->end = 2 * MAX_IP_LENGTH; // a quote is shorter than its header says
	if (error->ipv6 ? parse_ipv6(context, flow) : parse_ipv4(context, flow))
		return false;
	for (int headers = 0; !flow->later_fragment && names_extension(flow); headers++)
		if (headers == MAX_EXTENSION_HEADERS || parse_extension(context, flow))
			return false;
	if (flow->later_fragment || flow->offset + sizeof(ports) > error->end || !is_same_address(&flow->source, &error->destination))
		return false;
	if (bpf_xdp_load_bytes(context, flow->offset, ports, sizeof(ports)))
		return false;
	flow->source = flow->destination;
	flow->destination = error->destination;
	flow->source_port = ports[1];
	flow->destination_port = ports[0];
	return true;
}

// answer_too_big turns the frame, whose IP header is at start, into an error for its sender.
// XDP cannot fragment, so IPv4 gets one even without "don't fragment".
VERIFIED_ALONE int answer_too_big(struct xdp_md *context, const struct packet *packet, __u32 start, __u32 mtu)
{
	struct too_big answer = {.type = ICMP4_UNREACHABLE, .code = ICMP4_FRAGMENTATION_NEEDED, .mtu = bpf_htonl(mtu)};
	__u8 protocol = IPPROTO_ICMP;
	__u64 sum = 0;

	if (!policy.has_balancers || !packet || is_icmp_error(packet) || !has_unicast_source(packet))
		return DROP_TOO_BIG;
	if (packet->framing != FRAMING_ETHERNET && packet->framing != FRAMING_NONE) // the tunnel cannot send such a frame
		return DROP_TOO_BIG;
	if (packet->ipv6) {
		answer.type = ICMP6_TOO_BIG;
		answer.code = 0;
		protocol = IPPROTO_ICMPV6;
		sum = sum_pseudo_header(packet, protocol, sizeof(answer));
	}

	__u32 offset = start + ip_header_size(packet->ipv6);

	if (bpf_xdp_load_bytes(context, start, answer.quote, sizeof(answer.quote)) ||
	    bpf_xdp_adjust_tail(context, offset + sizeof(answer) - bpf_xdp_get_buff_len(context)))
		return DROP_TOO_BIG;
	answer.check = checksum(sum + sum_words(&answer, sizeof(answer)));
	bpf_xdp_store_bytes(context, offset, &answer, sizeof(answer));
	address_answer(context, packet, offset, protocol, sizeof(answer));
	return ANSWER_TOO_BIG;
}
