// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What always passes, because the host would fall off its link without it:
// neighbour discovery, multicast listener discovery and DHCP replies. And what
// no rule or limit may drop, because connections need it: ICMP's answers.
#pragma once

#include <linux/in.h>
#include <linux/in6.h>

#include "packet.h"

#define ICMP4_ECHO_REPLY 0
#define ICMP4_UNREACHABLE 3
#define ICMP4_TIME_EXCEEDED 11
#define ICMP4_PARAMETER_PROBLEM 12
#define ICMP6_UNREACHABLE 1
#define ICMP6_PARAMETER_PROBLEM 4
#define ICMP6_ECHO_REPLY 129

#define MLD_QUERY 130
#define MLD_DONE 132
#define ROUTER_SOLICITATION 133
#define NEIGHBOUR_REDIRECT 137
#define MLD2_REPORT 143

#define DHCP_SERVER_PORT 67
#define DHCP_CLIENT_PORT 68
#define DHCP6_CLIENT_PORT 546
#define DHCP6_SERVER_PORT 547

// No router leaves a hop limit at 255, so the sender is on the link (RFC 4861).
INLINE bool is_neighbour_discovery(const struct packet *packet)
{
	return packet->icmp_type >= ROUTER_SOLICITATION && packet->icmp_type <= NEIGHBOUR_REDIRECT &&
	       packet->hop_limit == 255;
}

// MLD is sent with a hop limit of 1 (RFC 3810).
INLINE bool is_listener_discovery(const struct packet *packet)
{
	__u8 type = packet->icmp_type;

	return ((type >= MLD_QUERY && type <= MLD_DONE) || type == MLD2_REPORT) && packet->hop_limit == 1;
}

INLINE bool is_link_local(const struct address *address)
{
	return (address->words[0] & bpf_htonl(0xffc00000)) == bpf_htonl(0xfe800000);
}

INLINE bool is_dhcp_reply(const struct packet *packet)
{
	if (!packet->ipv6)
		return packet->destination_port == bpf_htons(DHCP_CLIENT_PORT) &&
		       packet->source_port == bpf_htons(DHCP_SERVER_PORT);
	// A DHCPv6 server on the link may answer from any port.
	return packet->destination_port == bpf_htons(DHCP6_CLIENT_PORT) &&
	       (packet->source_port == bpf_htons(DHCP6_SERVER_PORT) || is_link_local(&packet->source));
}

INLINE bool is_essential(const struct packet *packet)
{
	if (packet->fragment)
		return false;
	if (packet->protocol == IPPROTO_UDP)
		return is_dhcp_reply(packet);
	return packet->protocol == IPPROTO_ICMPV6 && (is_neighbour_discovery(packet) || is_listener_discovery(packet));
}

// An error or an echo reply, or a later fragment that could belong to one.
INLINE bool is_icmp_answer(const struct packet *packet)
{
	__u8 type = packet->icmp_type;

	if (packet->protocol != (packet->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP))
		return false;
	if (packet->later_fragment)
		return true;
	if (packet->ipv6)
		return (type >= ICMP6_UNREACHABLE && type <= ICMP6_PARAMETER_PROBLEM) || type == ICMP6_ECHO_REPLY;
	return type == ICMP4_ECHO_REPLY || type == ICMP4_UNREACHABLE || type == ICMP4_TIME_EXCEEDED ||
	       type == ICMP4_PARAMETER_PROBLEM;
}
