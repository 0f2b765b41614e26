// The fast path: a packet pays the buckets that the engine has named for its flow, and goes on.
// internal/fastpath is the other side of the table, and says how the two share it.
#pragma once

#include "link.h"
#include "order.h"
#include "parse.h"

#define TO_DAEMON 7 // beside NEXT and DROP

#define TABLE_SLOTS 3 // slot 0 stays empty, and each link has two: a new table is loaded beside the one in use
#define COSTS_PER_ENTRY 8
#define TICKS_PER_NANOSECOND 16
#define CLOSED (1ULL << 61) // a bucket's time is at least this while the engine has it

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

// What a flow's key is made of, after the fields of enum field.
enum {
	KEY_LENGTH = FIELD_COUNT,
	KEY_TCP_FLAGS,
	KEY_MARK,
	KEY_MACS,
	KEY_SOCKET,
};

// Entry 0.
struct table_head {
	__u64 origin; // the engine's time zero, on CLOCK_MONOTONIC
	__u64 salt;   // part of each key, so that a new one voids every verdict
	__u32 fields; // a bit for each that keys are made of
	__u32 counts_flows;
	__u32 mtu;
	__u32 first_cost, first_flow;
	__u32 last_pair; // of flows; a mask
};

// A token bucket, as the time at which it will be full (GCRA). Times are in ticks since the origin.
struct bucket {
	__u64 full_at;
	__u64 depth;
	__u64 price;          // of one token
	__u32 price_fraction; // over 2^32
	__u32 per_packet;
	__u64 packets, bytes; // of a leaf class, whether or not it has a meter
};

struct flow {
	__u64 key;
	__u64 expires; // in ticks
	__u64 bytes;
	struct flow_verdict verdict;
};

union table_entry {
	struct table_head head;
	struct bucket bucket;
	struct flow flow;
	__u32 costs[COSTS_PER_ENTRY]; // by IP length
};

struct table {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE | BPF_F_INNER_MAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union table_entry));
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, TABLE_SLOTS);
	__type(key, __u32);
	__array(values, struct table);
} sluice_tables SEC(".maps");

static __always_inline __u64 key_of(struct __sk_buff *skb, bool ethernet, const struct table_head *head, struct scratch *scratch)
{
	const struct packet *p = &scratch->packet;
	__u64 key = head->salt;
	// It may be a tunnel's, whose segments we cannot measure. The engine gives no verdict on such a flow.
	if (p->segments > 1 && p->fields[FIELD_PROTO].low == PROTO_UDP)
		key += scratch->flow_hash * (factors[KEY_MACS] | 1);

	__u64 fields = head->fields;
	if (!fields)
		return key;
#pragma clang loop unroll(full)
	for (int field = 0; field < FIELD_COUNT; field++)
		if (fields >> field & 1)
			key += hash_field(p, field);
	if (fields >> KEY_LENGTH & 1)
		key += p->full_length * factors[KEY_LENGTH];
	if (fields >> KEY_TCP_FLAGS & 1) // some flags of a super-packet are not its segments'
		key += (p->tcp_flags | (p->segments > 1) << 8) * factors[KEY_TCP_FLAGS];
	if (fields >> KEY_MARK & 1)
		key += skb->mark * factors[KEY_MARK];
	if (fields >> KEY_SOCKET & 1)
		key += (__u32)bpf_get_socket_cookie(skb) * factors[KEY_SOCKET];
	if (ethernet && fields >> KEY_MACS & 1) {
		scratch->words[1] = 0;
		bpf_skb_load_bytes(skb, 0, scratch->words, ADDRESSES_BYTES);
		key += hash_wide(scratch->words[0], scratch->words[1], FACTOR_MACS);
	}
	return key;
}

// find_flow also copies the flow's verdict, which the engine may overwrite at any time.
static __always_inline struct flow *find_flow(void *table, const struct table_head *head, struct scratch *scratch)
{
	const volatile __u64 *key = &scratch->context.ticket.key;
	struct flow *flow = value_at(table, scratch, head->first_flow + 2 * (*key >> 32 & head->last_pair));
	if (flow && flow->key != *key)
		flow = value_at(table, scratch, scratch->key + 1);
	if (!flow || READ_ONCE(flow->key) != *key || flow->expires < scratch->now)
		return 0;
	barrier();
	scratch->verdict = flow->verdict;
	barrier();
	return READ_ONCE(flow->key) == *key ? flow : 0;
}

static __always_inline __u64 cost_of(void *table, const struct table_head *head, struct scratch *scratch, __u32 length)
{
	const union table_entry *entry = value_at(table, scratch, head->first_cost + length / COSTS_PER_ENTRY);
	return entry ? pick(entry->costs, length) : 0;
}

// is_in_profile notes the packet's price at each bucket, rounded up, and pays nothing.
static __always_inline bool is_in_profile(void *table, struct scratch *scratch)
{
#pragma clang loop unroll(full)
	for (int i = 0; i < MAX_BUCKETS; i++) {
		if (!scratch->verdict.buckets[i])
			break;
		const struct bucket *bucket = value_at(table, scratch, scratch->verdict.buckets[i]);
		if (!bucket)
			return false;
		__u64 tokens = bucket->per_packet ? scratch->packet.segments : scratch->cost;
		__u64 price = tokens * bucket->price + ((tokens * bucket->price_fraction + 0xffffffff) >> 32);
		if (price > bucket->depth || bucket->full_at + price > scratch->now + bucket->depth)
			return false;
		scratch->prices[i] = price;
	}
	return true;
}

// pay_one never waits for another processor, so contention sends no packet to the daemon.
static __always_inline bool pay_one(struct bucket *bucket, __u64 now, __u64 price)
{
	__u64 full_at = READ_ONCE(bucket->full_at);
	if (full_at < now && __sync_val_compare_and_swap(&bucket->full_at, full_at, now + price) == full_at)
		return true;
	full_at = __sync_fetch_and_add(&bucket->full_at, price);
	if (full_at + price <= now + bucket->depth)
		return true;
	if (full_at < CLOSED)
		__sync_fetch_and_add(&bucket->full_at, -price);
	return false;
}

// pay charges every bucket or none. It fails only if someone has come between it and is_in_profile.
static __always_inline bool pay(void *table, struct scratch *scratch)
{
#pragma clang loop unroll(full)
	for (int i = 0; i < MAX_BUCKETS; i++) {
		if (!scratch->verdict.buckets[i])
			break;
		struct bucket *bucket = value_at(table, scratch, scratch->verdict.buckets[i]);
		if (!bucket || !pay_one(bucket, scratch->now, scratch->prices[i])) {
			scratch->verdict.buckets[i] = 0;
			goto refund;
		}
	}
	return true;

refund:
	barrier();
#pragma clang loop unroll(full)
	for (int i = 0; i < MAX_BUCKETS - 1; i++) {
		if (!scratch->verdict.buckets[i])
			break;
		struct bucket *bucket = value_at(table, scratch, scratch->verdict.buckets[i]);
		if (bucket)
			__sync_fetch_and_add(&bucket->full_at, -scratch->prices[i]);
	}
	return false;
}

// try_fast_path returns NEXT if the packet has paid and been counted.
static __always_inline int try_fast_path(struct __sk_buff *skb, bool ethernet, struct link *link, struct scratch *scratch)
{
	const struct packet *p = &scratch->packet;
	if (!p->segments)
		return TO_DAEMON;
	void *table = value_at(&sluice_tables, scratch, link->fast_slot);
	if (!table)
		return TO_DAEMON;
	const struct table_head *head = value_at(table, scratch, 0);
	if (!head || p->full_length > head->mtu)
		return TO_DAEMON;
	scratch->now = (scratch->now - head->origin) * TICKS_PER_NANOSECOND;
	scratch->context.ticket.key = key_of(skb, ethernet, head, scratch);
	struct flow *flow = find_flow(table, head, scratch);
	if (!flow)
		return TO_DAEMON;

	scratch->cost = cost_of(table, head, scratch, p->last_length);
	if (p->segments > 1)
		scratch->cost += cost_of(table, head, scratch, p->full_length) * (p->segments - 1);
	if (!is_in_profile(table, scratch))
		return TO_DAEMON;
	if (is_in_daemon(scratch)) {
		// A flow that is faster than the daemon would otherwise follow itself through a full ring for ever.
		if (!link->shed_until || bpf_ktime_get_ns() > link->shed_until)
			return TO_DAEMON;
		__sync_fetch_and_add(&link->dropped_packets, 1);
		return DROP;
	}
	if (!pay(table, scratch))
		return TO_DAEMON;

	if (head->counts_flows)
		__sync_fetch_and_add(&flow->bytes, scratch->cost);
	struct bucket *class = value_at(table, scratch, scratch->verdict.class);
	if (class) {
		__sync_fetch_and_add(&class->packets, p->segments);
		__sync_fetch_and_add(&class->bytes, scratch->cost);
	}
	return NEXT;
}
