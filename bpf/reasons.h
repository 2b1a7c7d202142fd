// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Why a packet got its verdict. Without the verdict and in lower case, each
// name is the one that operators see.
#pragma once

#include "base.h"

// The numbers index pinned counters, so they never change.
enum reason {
	CARRY_ON = 0,

	PASS_DEFAULT = 1,
	PASS_NOT_IP = 2,
	PASS_ESSENTIAL = 3,
	PASS_TRUSTED = 4,
	PASS_REPLY = 5,
	PASS_ALLOW = 6,
	PASS_ICMP = 7,

	FORWARD_BALANCER = 16,

	ANSWER_COOKIE = 24,
	ANSWER_TOO_BIG = 25,

	DROP_MALFORMED = 32,
	DROP_TRUNCATED = 33,
	DROP_HEADER_CHAIN = 34,
	DROP_BAN = 35,
	DROP_LIST = 36,
	DROP_RULE = 37,
	DROP_PACKET_RATE = 38,
	DROP_CONNECTION_RATE = 39,
	DROP_CONNECTIONS = 40,
	DROP_NO_SERVER = 41,
	DROP_FRAGMENT = 42,
	DROP_TOO_BIG = 43,
	DROP_HOP_LIMIT = 44,
};

#define REASON_SLOTS 64

INLINE bool is_pass(enum reason reason)
{
	return reason < FORWARD_BALANCER;
}

INLINE bool is_drop(enum reason reason)
{
	return reason >= DROP_MALFORMED;
}
