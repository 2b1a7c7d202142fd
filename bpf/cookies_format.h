// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What a SYN cookie remembers, and how. The XDP program writes it, and the tcx
// program reads it back from the client's ACK.
#pragma once

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

#include "base.h"

#define MILLISECOND 1000000ULL
#define OUR_WINDOW_SCALE 9 // for windows of up to 32 MiB
#define LARGEST_WINDOW_SCALE 14
#define NO_WINDOW_SCALE 15
#define MAX_OPTION_BYTES 40
#define MAX_OPTIONS 16
#define TIMESTAMPS_SIZE 10

enum tcp_option {
	OPTION_END = 0,
	OPTION_NOTHING = 1,
	OPTION_MSS = 2,
	OPTION_WINDOW_SCALE = 3,
	OPTION_SACK = 4,
	OPTION_TIMESTAMPS = 8,
};

// The time until which an ACK may hold one of our cookies. Outside it the tcx
// program does nothing, so a cookie cannot be guessed at leisure.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} cookie_expiry SEC(".maps");

union ip_header {
	struct iphdr v4;
	struct ipv6hdr v6;
};

struct tcp_options {
	__u8 bytes[MAX_OPTION_BYTES + 12]; // with room to read one option at the very end
	__u8 length;
	__u8 position;
	__u16 mss; // or 0
	__u32 timestamp;
	__u32 echoed;
	__u8 window_scale;
	bool sack;
	bool timestamps;
};

// read_option returns false after the last option, and at a malformed one.
INLINE bool read_option(struct tcp_options *options)
{
	barrier(); // the verifier forgets what is in memory, so that all options' paths meet here

	__u64 position = options->position;

	if (position >= MAX_OPTION_BYTES || position >= options->length)
		return false;

	const __u8 *option = options->bytes + position;
	__u8 kind = option[0], size = option[1];

	if (kind == OPTION_NOTHING) {
		options->position++;
		return true;
	}
	if (kind == OPTION_END || size < 2 || position + size > options->length)
		return false;
	options->position += size;
	if (kind == OPTION_MSS && size == 4) {
		options->mss = option[2] << 8 | option[3];
	} else if (kind == OPTION_WINDOW_SCALE && size == 3) {
		options->window_scale = option[2] < LARGEST_WINDOW_SCALE ? option[2] : LARGEST_WINDOW_SCALE;
	} else if (kind == OPTION_SACK && size == 2) {
		options->sack = true;
	} else if (kind == OPTION_TIMESTAMPS && size == TIMESTAMPS_SIZE) {
		options->timestamps = true;
		options->timestamp = (__u32)option[2] << 24 | option[3] << 16 | option[4] << 8 | option[5];
		options->echoed = (__u32)option[6] << 24 | option[7] << 16 | option[8] << 8 | option[9];
	}
	return true;
}

VERIFIED_ALONE int read_options(struct tcp_options *options)
{
	if (!options)
		return 0;
	options->window_scale = NO_WINDOW_SCALE;
#pragma nounroll
	for (int count = 0; count < MAX_OPTIONS && read_option(options); count++)
		;
	return 0;
}

// Our timestamp, which the client echoes, holds the client's options. A client
// that alters it gains only what its SYN could have asked for.
union cookie_timestamp {
	__u32 value;
	struct {
		__u32 milliseconds : 13; // since boot, to time the handshake
		__u32 window_scale : 4;
		__u32 sack : 1;
		__u32 mss : 14;
	};
};

#define TIMESTAMP_MILLISECONDS 0x1fff
#define LARGEST_MSS 0x3fff

INLINE __u32 ip_header_size(bool ipv6)
{
	return ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

INLINE __u32 mss_for(__u32 mtu, bool ipv6)
{
	return mtu - ip_header_size(ipv6) - sizeof(struct tcphdr);
}

// Without timestamps, a cookie is made for one of four sizes, and each is tried
// on the ACK. More steps would make cookies easier to guess.
#define LAST_MSS_STEP 3

INLINE __u32 mss_at(__u32 step, bool ipv6)
{
	__u32 least = ipv6 ? 1280 : 576;

	return mss_for(step == 3 ? 1500 : step == 2 ? 1440 : step == 1 ? 1340 : least, ipv6);
}

// cookie_input is what the kernel's helpers get to see of a TCP header. With one
// port altered, a cookie fits only its MSS step, and never passes for the kernel's own.
INLINE struct tcphdr cookie_input(const struct tcphdr *tcp, __u32 step)
{
	return (struct tcphdr){
		.source = ~tcp->source ^ step,
		.dest = tcp->dest,
		.seq = tcp->seq,
		.ack_seq = tcp->ack_seq,
		.doff = sizeof(*tcp) / 4,
	};
}
