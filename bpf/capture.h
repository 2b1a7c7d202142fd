// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Capture: copies of dropped packets, which tcpdump cannot see. Each copy spends
// one of the credits that the reader keeps granting. That limits the rate with
// no clock, and ends the sampling when the reader stalls or dies.
#pragma once

#include "framing.h"
#include "reasons.h"

#define SAMPLE_BYTES 512

struct sampling {
	__s64 credits;
	__u64 reasons; // a bit for each that is wanted
};

struct sample {
	__u64 time; // nanoseconds since boot
	__u32 interface;
	__u32 length; // of the whole frame
	enum reason reason;
	bool observed;
	bool unframed; // it starts with an IP header
	__u8 data[SAMPLE_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sampling);
} sampling SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 * 1024); // more than one grant's samples
	__type(value, struct sample);
} samples SEC(".maps");

VERIFIED_ALONE int submit_sample(struct xdp_md *context, enum reason reason, bool observed)
{
	__u64 length = bpf_xdp_get_buff_len(context);
	__u64 last = (length < SAMPLE_BYTES ? length : SAMPLE_BYTES) - 1;

	barrier_var(last); // Linux 6.1 must see this bound, and cannot learn from a test for 0
	if (last >= SAMPLE_BYTES)
		return 0;

	struct sample *sample = bpf_ringbuf_reserve(&samples, sizeof(*sample), 0);

	if (!sample)
		return 0;
	sample->time = bpf_ktime_get_boot_ns();
	sample->interface = context->ingress_ifindex;
	sample->length = length;
	sample->reason = reason;
	sample->observed = observed;
	sample->unframed = !starts_with_ethernet(framing_of(context));
	bpf_xdp_load_bytes(context, 0, sample->data, last + 1);
	bpf_ringbuf_submit(sample, 0);
	return 0;
}

// capture offers a packet that was dropped for the reason or, if observed, would have been.
INLINE void capture(struct xdp_md *context, enum reason reason, bool observed)
{
	struct sampling *wanted = SOLE_VALUE(sampling);

	if (LIKELY(wanted->credits <= 0) || !((wanted->reasons >> reason) & 1))
		return;
	__sync_fetch_and_add(&wanted->credits, -1);
	submit_sample(context, reason, observed);
}
