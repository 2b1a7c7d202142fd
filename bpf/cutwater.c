// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The XDP program: every packet gets one reason, and the reason decides its verdict.

#include "bans.h"
#include "counters.h"
#include "essential.h"
#include "lists.h"
#include "parse.h"
#include "policy.h"
#include "replies.h"

char licence[] SEC("license") = "Dual MIT/GPL";

INLINE enum reason filter(const struct packet *packet)
{
	__u64 lists = lists_holding(&packet->source);

	if (lists & policy.trusted_lists)
		return PASS_TRUSTED;
	if (is_banned(packet))
		return DROP_BAN;
	return PASS_DEFAULT;
}

INLINE enum reason judge(struct xdp_md *context, struct packet *packet)
{
	enum reason reason = parse(context, packet);

	if (reason != CARRY_ON)
		return reason;
	if (is_essential(packet))
		return PASS_ESSENTIAL;

	reason = filter(packet);
	if (is_drop(reason) && is_reply(context, packet))
		return PASS_REPLY;
	return reason;
}

SEC("xdp.frags")
int cutwater(struct xdp_md *context)
{
	__u32 length = bpf_xdp_get_buff_len(context);
	struct packet packet = {.end = length};
	enum reason reason = judge(context, &packet);

	count(context, reason, length);
	return is_drop(reason) ? XDP_DROP : XDP_PASS;
}
