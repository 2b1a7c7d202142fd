// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Settings that are fixed when the program loads. A new policy is a new program.
#pragma once

#include "base.h"

struct policy {
	__u64 trusted_lists;
	__u32 first_client_port; // net.ipv4.ip_local_port_range
	__u32 last_client_port;
};

const volatile struct policy policy = {};
