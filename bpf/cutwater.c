// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The XDP program: every packet gets one reason, and the reason decides its verdict.
// Beside it, the egress program, which changes no packet.

#include <linux/pkt_cls.h>

#include "actions.h"
#include "balancer_forward.h"
#include "bans.h"
#include "capture.h"
#include "cookies.h"
#include "counters.h"
#include "egress.h"
#include "essential.h"
#include "limits.h"
#include "lists.h"
#include "matches.h"
#include "parse.h"
#include "policy.h"

char licence[] SEC("license") = "Dual MIT/GPL";

INLINE const volatile struct action *first_list(__u64 lists)
{
	return &policy.actions[FIRST_LIST + lowest_bit(lists)];
}

INLINE enum reason apply_block_lists(struct xdp_md *context, struct packet *packet, __u64 lists)
{
	if (!lists)
		return CARRY_ON;

	const volatile struct action *first = first_list(lists); // nearly always decides
	__u64 others = lists & (lists - 1);

	return refuse(context, packet, DROP_LIST, first->hit, first->observes)
		?: others ? act_in_order(context, packet, FIRST_LIST, others, DROP_LIST) : CARRY_ON;
}

VERIFIED_ALONE int apply_ban(struct xdp_md *context, struct packet *packet)
{
	return packet ? refuse(context, packet, DROP_BAN, 0, policy.observes_bans) : CARRY_ON;
}

INLINE enum reason apply_rules(struct xdp_md *context, struct packet *packet, const struct matching *matching)
{
#pragma unroll
	for (int word = 0; word < RULE_WORDS; word++) {
		if (word >= matching->rule_words)
			break;
		if (!matching->left.words[word])
			continue;

		enum reason reason = act_in_order(context, packet, FIRST_RULE + 64 * word, matching->left.words[word], DROP_RULE);

		if (reason != CARRY_ON)
			return reason == PASS_DEFAULT ? CARRY_ON : reason; // a pass ends only the rules
	}
	return CARRY_ON;
}

VERIFIED_ALONE int apply_rules_and_limits(struct xdp_md *context, struct packet *packet, bool exempt)
{
	if (!policy.rule_words && !policy.has_limits)
		return CARRY_ON;

	struct matching matching = {.left.words = {[0 ... RULE_WORDS] = -1}, .rule_words = policy.rule_words};

	match(context, packet, &matching);

	enum reason reason = policy.rule_words ? apply_rules(context, packet, &matching) : CARRY_ON;
	__u64 limits = matching.left.words[RULE_WORDS];

	if (reason != CARRY_ON || !policy.has_limits || !limits || exempt)
		return reason;
	return apply_limits(context, packet, limits);
}

INLINE enum reason filter(struct xdp_md *context, struct packet *packet)
{
	__u64 lists = lists_holding(&packet->source);
	__u64 allowing = lists & policy.allow_lists, exempting = lists & policy.exempt_lists;

	if (UNLIKELY(allowing)) {
		packet->hit = first_list(allowing)->hit;
		return PASS_ALLOW;
	}
	if (UNLIKELY(exempting)) {
		packet->hit = first_list(exempting)->hit; // unless something later decides
		lists &= ~policy.block_feeds;
	}
	return (!exempting && is_banned(packet) ? apply_ban(context, packet) : CARRY_ON)
		?: apply_block_lists(context, packet, lists & policy.block_lists)
		?: apply_block_lists(context, packet, lists & policy.block_feeds)
		?: (is_icmp_answer(packet) ? PASS_ICMP : CARRY_ON)
		?: apply_rules_and_limits(context, packet, exempting)
		?: (packet->opens_connection && packet->framing == FRAMING_ETHERNET && answer_syn(context, packet) ? ANSWER_COOKIE : CARRY_ON)
		?: (exempting ? PASS_TRUSTED : PASS_DEFAULT);
}

INLINE enum reason judge(struct xdp_md *context, __u32 length, struct packet *packet)
{
	enum reason reason = parse(context, length, packet) ?: UNLIKELY(is_essential(packet)) ? PASS_ESSENTIAL : CARRY_ON;

	if (reason != CARRY_ON)
		return reason;
	reason = filter(context, packet);
	return policy.has_balancers && is_pass(reason) ? balance(context, packet) ?: reason : reason;
}

SEC("xdp.frags")
int cutwater(struct xdp_md *context)
{
	__u32 length = bpf_xdp_get_buff_len(context);
	struct packet packet;
	enum reason reason = judge(context, length, &packet);

	count(context, reason, packet.hit, length);
	if (is_pass(reason)) {
		if (packet.protocol == IPPROTO_UDP || packet.fragment)
			note_arrival(context, &packet, reason);
		return XDP_PASS;
	}
	if (!is_drop(reason))
		return packet.redirected ? XDP_REDIRECT : XDP_TX;
	capture(context, reason, false);
	return XDP_DROP;
}

SEC("tc")
int cutwater_egress(struct __sk_buff *sent)
{
	note_departure(sent);
	return TC_ACT_UNSPEC; // on to any other program
}

// Never attached: the loader runs it for flows that are older than the notes.
SEC("tc")
int cutwater_answer(struct __sk_buff *sent)
{
	note_answer(sent);
	return TC_ACT_UNSPEC;
}

// The loader shares these constants; only a use puts them into the object's types.
const enum balancer_shape *shared_balancer_shape;
const enum flow_stage *shared_stages;
const enum field *shared_fields;
const enum first_action *shared_actions;
const enum sketch_shape *shared_shape;
const enum refusal_shape *shared_refusal_shape;
const enum unknown *shared_unknowns;
