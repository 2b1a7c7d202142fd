// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Turning a SYN, in its own frame, into a SYN-ACK that carries a cookie.
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>

#include "answers.h"
#include "cookies_auto.h"
#include "cookies_format.h"
#include "packet.h"

#define ANSWER_WINDOW 64240

enum cookie_mode {
	COOKIES_NEVER,
	COOKIES_AUTO,
	COOKIES_ALWAYS,
};

struct cookie_policy {
	enum cookie_mode mode;
	__u32 answered_buckets;
	bool timestamps; // net.ipv4.tcp_timestamps, and so on: the kernel refuses what is off
	bool window_scaling;
	bool sack;
};

const volatile struct cookie_policy cookie_policy = {};

struct syn_ack {
	struct tcphdr tcp;
	__be32 options[5];
};

INLINE __u32 first_buffer_length(struct xdp_md *context)
{
	__u64 length = (void *)(long)context->data_end - (void *)(long)context->data;

	barrier_var(length); // or clang subtracts the pointers in 32 bits
	return length;
}

// A VLAN may have a smaller MTU than the interface beneath it.
INLINE __u32 our_mss(struct xdp_md *context, const struct packet *packet)
{
	bool tagged = packet->offset > ETH_HLEN + ip_header_size(packet->ipv6);
	__u32 mtu = 0, most = tagged ? ETH_DATA_LEN : ETH_MAX_MTU;

	bpf_check_mtu(context, 0, &mtu, 0, 0);
	return mss_for(mtu < most ? mtu : most, packet->ipv6);
}

// offer_options adds what needs a timestamp to be remembered.
INLINE void offer_options(struct syn_ack *answer, const struct tcp_options *theirs, __u64 now)
{
	union cookie_timestamp ours = {
		.milliseconds = now / MILLISECOND,
		.window_scale = cookie_policy.window_scaling ? theirs->window_scale : NO_WINDOW_SCALE,
		.sack = cookie_policy.sack && theirs->sack,
		.mss = theirs->mss < LARGEST_MSS ? theirs->mss : LARGEST_MSS,
	};
	__u32 sack = ours.sack ? OPTION_SACK << 8 | 2 : OPTION_NOTHING << 8 | OPTION_NOTHING;

	answer->options[1] = bpf_htonl(sack << 16 | OPTION_TIMESTAMPS << 8 | TIMESTAMPS_SIZE);
	answer->options[2] = bpf_htonl(ours.value);
	answer->options[3] = bpf_htonl(theirs->timestamp);
	answer->tcp.doff += 3;
	if (ours.window_scale == NO_WINDOW_SCALE)
		return;
	answer->options[4] = bpf_htonl(OPTION_NOTHING << 24 | OPTION_WINDOW_SCALE << 16 | 3 << 8 | OUR_WINDOW_SCALE);
	answer->tcp.doff += 1;
}

INLINE __u32 mss_step(__u32 mss, bool ipv6)
{
	return (mss >= mss_at(1, ipv6)) + (mss >= mss_at(2, ipv6)) + (mss >= mss_at(3, ipv6));
}

// copy_options may take the frame's padding too.
INLINE void copy_options(struct xdp_md *context, const struct tcphdr *syn, struct tcp_options *options)
{
	const header_word *from = (const void *)(syn + 1);
	void *end = (void *)(long)context->data_end;

#pragma unroll
	for (__u32 word = 0; word < MAX_OPTION_BYTES / 4; word++) {
		if ((void *)(from + word + 1) > end)
			break;
		((header_word *)options->bytes)[word] = from[word];
	}
}

// read_syn refuses a SYN with data or stray flags, or with an MSS too small for a cookie.
INLINE bool read_syn(struct xdp_md *context, const struct packet *packet, struct tcphdr *syn, struct tcp_options *options)
{
	const struct tcphdr *tcp = peek(context, packet, sizeof(*tcp));

	if (!tcp || tcp->rst || tcp->fin || packet->offset + tcp->doff * 4 != packet->end)
		return false;
	*syn = *tcp;
	options->length = tcp->doff * 4 - sizeof(*tcp);
	copy_options(context, tcp, options);
	read_options(options);
	options->mss = options->mss ?: mss_at(0, packet->ipv6);
	return options->mss >= mss_at(0, packet->ipv6);
}

INLINE __s64 make_cookie(const struct packet *packet, const struct tcphdr *syn, __u32 step)
{
	struct tcphdr input = cookie_input(syn, step);
	union ip_header ip = {.v6 = {}};

	if (packet->ipv6) {
		*(struct address *)&ip.v6.saddr = packet->source;
		*(struct address *)&ip.v6.daddr = packet->destination;
		return bpf_tcp_raw_gen_syncookie_ipv6(&ip.v6, &input, sizeof(input));
	}
	ip.v4.saddr = packet->source.words[3];
	ip.v4.daddr = packet->destination.words[3];
	return bpf_tcp_raw_gen_syncookie_ipv4(&ip.v4, &input, sizeof(input));
}

// send_back leaves any VLAN tag where it is. If it fails, the frame is untouched.
INLINE bool send_back(struct xdp_md *context, const struct packet *packet, struct syn_ack *answer)
{
	__u32 length = answer->tcp.doff * 4;
	int growth = packet->offset + length - first_buffer_length(context);

	if (growth && bpf_xdp_adjust_tail(context, growth))
		return false;
	answer->tcp.check = checksum(sum_pseudo_header(packet, IPPROTO_TCP, length) + sum_words(answer, sizeof(*answer)));
	store_words(context, packet->offset, answer, sizeof(*answer)); // the frame ends with the last option
	address_answer(context, packet, packet->offset, IPPROTO_TCP, length);
	return true;
}

INLINE bool write_syn_ack(struct xdp_md *context, const struct packet *packet, __u64 now)
{
	struct tcp_options options = {};
	struct tcphdr syn;

	if (bpf_xdp_get_buff_len(context) != first_buffer_length(context))
		return false; // no card splits so small a frame
	if (!read_syn(context, packet, &syn, &options))
		return false;

	bool timestamps = options.timestamps && cookie_policy.timestamps;
	__s64 cookie = make_cookie(packet, &syn, timestamps ? 0 : mss_step(options.mss, packet->ipv6));
	struct syn_ack answer = {
		.tcp = {
			.source = syn.dest,
			.dest = syn.source,
			.seq = bpf_htonl(cookie),
			.ack_seq = bpf_htonl(bpf_ntohl(syn.seq) + 1),
			.doff = sizeof(syn) / 4 + 1,
			.syn = 1,
			.ack = 1,
			.window = bpf_htons(ANSWER_WINDOW),
		},
	};

	if (cookie < 0 || (cookie_policy.mode == COOKIES_AUTO && is_repeat(cookie, cookie_policy.answered_buckets)))
		return false;

	__u16 mss = our_mss(context, packet);

	answer.options[0] = bpf_htonl(OPTION_MSS << 24 | 4 << 16 | mss);
	if (timestamps)
		offer_options(&answer, &options, now);
	return send_back(context, packet, &answer);
}
