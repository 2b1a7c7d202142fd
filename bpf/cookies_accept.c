// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The tcx program: an ACK that returns one of our SYN cookies becomes a
// connection of its listener. It drops nothing. It is an object of its own,
// because older kernels refuse it.

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/pkt_cls.h>

#include "cookies_format.h"

#define IPV4_FRAGMENT_BITS 0x3fff
#define MAX_HEADER_BYTES 192
#define FLAGS_OFFSET 12 // of the 16 bits that hold a TCP header's length and flags
#define BARE_RESET 0x5004 // those bits with no options, since the kernel would refuse our timestamp

char licence[] SEC("license") = "Dual MIT/GPL";

// The kernel's own types, which no header exports.
struct sock {};

struct bpf_tcp_req_attrs {
	__u32 rcv_tsval;
	__u32 rcv_tsecr;
	__u16 mss;
	__u8 rcv_wscale;
	__u8 snd_wscale;
	__u8 ecn_ok;
	__u8 wscale_ok;
	__u8 sack_ok;
	__u8 tstamp_ok;
	__u8 usec_ts_ok;
	__u8 reserved[3];
};

extern int bpf_sk_assign_tcp_reqsk(struct __sk_buff *, struct sock *, struct bpf_tcp_req_attrs *, int) __ksym;

struct ack {
	union ip_header ip;
	struct tcphdr tcp;
	__u8 mss_step;
	bool ipv6;
};

// read_at counts from the IP header, since a tunnel has no Ethernet header before it.
INLINE bool read_at(struct __sk_buff *frame, __u32 offset, void *to, __u64 size)
{
	if (!bpf_skb_load_bytes_relative(frame, offset, to, size, BPF_HDR_START_NET))
		return true;
	// That helper reads only the buffer's linear part.
	bpf_skb_pull_data(frame, frame->len < MAX_HEADER_BYTES ? frame->len : MAX_HEADER_BYTES);
	return !bpf_skb_load_bytes_relative(frame, offset, to, size, BPF_HDR_START_NET);
}

// The kernel has already taken off the outer VLAN tag.
INLINE bool read_ack(struct __sk_buff *frame, struct ack *ack)
{
	ack->ipv6 = frame->protocol == bpf_htons(ETH_P_IPV6);
	if (!ack->ipv6 && frame->protocol != bpf_htons(ETH_P_IP))
		return false;
	if (!read_at(frame, 0, &ack->ip, sizeof(ack->ip)))
		return false;
	if ((ack->ipv6 ? ack->ip.v6.nexthdr : ack->ip.v4.protocol) != IPPROTO_TCP)
		return false;
	if (!ack->ipv6 && (ack->ip.v4.ihl * 4 != sizeof(ack->ip.v4) || ack->ip.v4.frag_off & bpf_htons(IPV4_FRAGMENT_BITS)))
		return false;
	if (!read_at(frame, ip_header_size(ack->ipv6), &ack->tcp, sizeof(ack->tcp)))
		return false;
	return ack->tcp.ack && !ack->tcp.syn && !ack->tcp.rst;
}

// holds_cookie also finds the cookie's MSS step, which is 0 if there are timestamps.
INLINE bool holds_cookie(struct ack *ack)
{
	__u32 last = ack->tcp.doff * 4 >= sizeof(ack->tcp) + TIMESTAMPS_SIZE ? 0 : LAST_MSS_STEP;

	for (__u32 step = 0; step <= last; step++) {
		struct tcphdr input = cookie_input(&ack->tcp, step);

		ack->mss_step = step;
		if (ack->ipv6 ? !bpf_tcp_raw_check_syncookie_ipv6(&ack->ip.v6, &input)
			      : !bpf_tcp_raw_check_syncookie_ipv4(&ack->ip.v4, &input))
			return true;
	}
	return false;
}

// recall works out what the SYN and our answer agreed on.
INLINE struct bpf_tcp_req_attrs recall(struct __sk_buff *frame, struct ack *ack)
{
	__u64 length = ack->tcp.doff * 4 - sizeof(ack->tcp);
	struct tcp_options options = {.length = length};

	barrier_var(length); // the verifier must see both bounds on the argument itself
	if (length <= MAX_OPTION_BYTES) {
		barrier_var(length);
		if (length >= 4 && read_at(frame, ip_header_size(ack->ipv6) + sizeof(ack->tcp), options.bytes, length))
			read_options(&options);
	}
	if (!options.timestamps)
		return (struct bpf_tcp_req_attrs){.mss = mss_at(ack->mss_step, ack->ipv6)};

	union cookie_timestamp ours = {.value = options.echoed};
	__u32 elapsed = (bpf_ktime_get_boot_ns() / MILLISECOND - ours.milliseconds) & TIMESTAMP_MILLISECONDS;
	bool scaled = ours.window_scale != NO_WINDOW_SCALE;

	return (struct bpf_tcp_req_attrs){
		.tstamp_ok = true,
		.rcv_tsval = options.timestamp,
		.rcv_tsecr = options.echoed + elapsed, // our clock goes on from here, so the ACK gives a true round trip
		.mss = ours.mss,
		.sack_ok = ours.sack,
		.wscale_ok = scaled,
		.snd_wscale = scaled ? ours.window_scale : 0,
		.rcv_wscale = scaled ? OUR_WINDOW_SCALE : 0,
	};
}

INLINE struct bpf_sock *find_receiver(struct __sk_buff *frame, const struct ack *ack)
{
	struct bpf_sock_tuple tuple = {};

	if (ack->ipv6) {
		__builtin_memcpy(tuple.ipv6.saddr, &ack->ip.v6.saddr, sizeof(tuple.ipv6.saddr));
		__builtin_memcpy(tuple.ipv6.daddr, &ack->ip.v6.daddr, sizeof(tuple.ipv6.daddr));
		tuple.ipv6.sport = ack->tcp.source;
		tuple.ipv6.dport = ack->tcp.dest;
		return bpf_skc_lookup_tcp(frame, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
	}
	tuple.ipv4.saddr = ack->ip.v4.saddr;
	tuple.ipv4.daddr = ack->ip.v4.daddr;
	tuple.ipv4.sport = ack->tcp.source;
	tuple.ipv4.dport = ack->tcp.dest;
	return bpf_skc_lookup_tcp(frame, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
}

// A SYN that came twice was answered by XDP and by the kernel, which would reset the client
// for taking our cookie. So the ACK becomes a reset of the kernel's half-open connection.
// The client sends it again, with its request or in answer to the kernel's SYN-ACK.
INLINE void end_rival_handshake(struct __sk_buff *frame, const struct ack *ack)
{
	__u32 start = ETH_HLEN + ip_header_size(ack->ipv6);
	struct tcphdr tcp;
	__be16 before, after = bpf_htons(BARE_RESET);

	if (bpf_skb_load_bytes(frame, start, &tcp, sizeof(tcp)) || tcp.ack_seq != ack->tcp.ack_seq)
		return; // not Ethernet
	__builtin_memcpy(&before, (void *)&tcp + FLAGS_OFFSET, sizeof(before));
	if (!bpf_skb_store_bytes(frame, start + FLAGS_OFFSET, &after, sizeof(after), 0))
		bpf_l4_csum_replace(frame, start + offsetof(struct tcphdr, check), before, after, sizeof(after));
}

INLINE void open_connection(struct __sk_buff *frame, struct ack *ack)
{
	struct bpf_sock *receiver = find_receiver(frame, ack);

	if (!receiver)
		return;
	if (receiver->state == BPF_TCP_LISTEN) {
		struct bpf_tcp_req_attrs agreed = recall(frame, ack);
		struct sock *listener = (struct sock *)bpf_skc_to_tcp_sock(receiver);

		if (listener) // if this fails, the kernel resets the client
			bpf_sk_assign_tcp_reqsk(frame, listener, &agreed, sizeof(agreed));
	} else if (receiver->state == BPF_TCP_NEW_SYN_RECV) {
		end_rival_handshake(frame, ack);
	}
	bpf_sk_release(receiver);
}

SEC("tcx/ingress")
int cutwater_accept(struct __sk_buff *frame)
{
	__u64 *expiry = bpf_map_lookup_elem(&cookie_expiry, &(__u32){0});
	struct ack ack;

	if (expiry && bpf_ktime_get_coarse_ns() < *expiry && read_ack(frame, &ack) && holds_cookie(&ack))
		open_connection(frame, &ack);
	return TC_ACT_UNSPEC; // on to any other program
}
