// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What every header needs.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define INLINE static __always_inline
#define LIKELY(condition) __builtin_expect(!!(condition), true)
#define UNLIKELY(condition) __builtin_expect(!!(condition), false)

// SOLE_VALUE points into an array of one entry, with one instruction where a look-up takes
// twelve. The loader must list the map in soleValueMaps, and nothing may look it up.
#define SOLE_VALUE(map)                                        \
	({                                                     \
		void *address = &(map);                        \
		asm("" : "+r"(address)); /* hides its type */  \
		(typeof((map).value))address;                  \
	})

// The verifier checks a global function once, by itself, so its branches do not
// multiply its caller's. In return it must test pointer arguments for NULL.
// With return thunks a call costs about 10 ns, so the common paths make few.
#define VERIFIED_ALONE __attribute__((noinline))
