// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Settings that are fixed when the program loads. A new policy is a new program,
// from which the verifier removes the stages that the policy does not use.
#pragma once

#include "base.h"

#define MAX_LISTS 64
#define MAX_RULES 1024
#define MAX_LIMITS 64

// Where each kind starts among the policy's actions.
enum first_action {
	FIRST_LIST = 0,
	FIRST_RULE = FIRST_LIST + MAX_LISTS,
	FIRST_LIMIT = FIRST_RULE + MAX_RULES,
	ACTIONS = FIRST_LIMIT + MAX_LIMITS,
};

// What a list, rule or limit does with a packet that it matches.
struct action {
	__u16 hit; // its place among the hits; 0 is none
	bool drops;
	bool observes; // it only counts what it would drop
};

// What rules and limits can ask of a packet, apart from its interface.
enum field {
	FIELD_PROTOCOL,
	FIELD_PORT,
	FIELD_SOURCE_PORT,
	FIELD_FROM_IPV4,
	FIELD_FROM_IPV6,
	FIELD_TO_IPV4,
	FIELD_TO_IPV6,
	FIELDS,
};

// A field's part of the spans. It has none if every rule and limit fits all of its values.
struct span_range {
	__u32 first, count;
};

// One rate. Times are in the sketch's units.
struct meter {
	__u64 interval;  // the debt that a packet adds; 0 is no limit
	__u64 tolerance; // the debt up to which a packet is admitted
	__u64 seed;
	__u64 first_bucket;
};

struct limit {
	__u64 id; // in marks
	struct meter packets, new_connections;
};

struct policy {
	__u64 allow_lists, block_lists, block_feeds, exempt_lists;
	__u32 first_client_port; // net.ipv4.ip_local_port_range
	__u32 last_client_port;
	__u32 rule_words; // of 64 rules each
	bool observes_bans;
	bool has_interface_rules, has_limits, has_balancers;
	struct span_range fields[FIELDS];
	struct action actions[ACTIONS];
	struct limit limits[MAX_LIMITS];
};

const volatile struct policy policy = {};
