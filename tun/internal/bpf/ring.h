// A packet's context crosses our device beside its frame, in a slot of shared memory. The frame bears only a tag
// that names the slot. No frame is lengthened for that: the kernel would crash on cutting a GRO list whose
// later packets have no room for the longer header.
#pragma once

#include "credit.h"
#include "link.h"
#include "parse.h"

// The tag lies over two bytes that nothing reads on the way: the end of the source's MAC address. In a bare IP packet
// it lies over IPv4's identification or IPv6's length on the way back, and is a VLAN tag on the way out, where
// the kernel may cut the packet and rewrite those. Even a TUN device writes such a tag out.
#define TAG_AT(ethernet) ((ethernet) ? 10 : 4)

#define RETURN_SLOTS 512 // fewer than a processor's backlog holds, so that a writer waits before RPS would drop
#define TAG_IN_USE 0x10000

// Set before loading.
const volatile __u32 context_slots; // a power of two
const volatile __u32 ring_frames;   // the most that may wait for the reader; fewer than the slots
const volatile __u32 link_frames;   // the most of one link

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct context);
} sluice_contexts SEC(".maps");

// What a frame that has been written takes back with it.
struct returning {
	__u32 tag; // with TAG_IN_USE; 0 once the slot is free
	__u32 target, flags, mark, priority;
	__u16 link, order_slot;
	__u16 displaced, unused[3];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, RETURN_SLOTS);
	__type(key, __u32);
	__type(value, struct returning);
} sluice_returns SEC(".maps");

// A lock, because Linux 5.10 has no atomic addition that returns a value. It cannot lie in a map that Go maps.
struct ring_lock {
	struct bpf_spin_lock lock;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct ring_lock);
} sluice_lock SEC(".maps");

// enter_ring gives a packet its serial and its ticket, unless the ring, or its link's share of that, is full.
static __always_inline bool enter_ring(struct __sk_buff *skb, bool ingress, struct shared *shared, struct link *link, struct scratch *scratch, __u32 frames)
{
	const __u64 millisecond = 1000000, nanoseconds_to_read_a_frame = 20000;
	const __u32 most_frames = 128; // the slots must outnumber ring_frames by more than this
	struct context *context = &scratch->context;
	if ((__s16)(shared->steered - shared->read) >= (__s16)ring_frames || (__s16)(link->steered - link->read) >= (__s16)link_frames) {
		__u64 now = bpf_ktime_get_ns();
		// Frames that were lost are never read. The serial of one that gets through puts the count right.
		if (now < link->retry_at) {
			if (now > link->shed_until)
				link->shed_until = now + link_frames * nanoseconds_to_read_a_frame;
			__sync_fetch_and_add(&link->dropped_packets, frames);
			return false;
		}
		link->retry_at = now + 10 * millisecond;
		frames = 1;
	}
	if (frames > most_frames)
		frames = most_frames;

	struct ticket *ticket = &context->ticket;
	ticket->slot = scratch->flow_hash >> (64 - ORDER_BITS);
	// The kernel's count is right for a tunnel too, but a guest's packet has none yet.
	ticket->segments = scratch->packet.segments ?: 1;
	if (skb->gso_size && skb->gso_segs)
		ticket->segments = skb->gso_segs;

	struct order *order = order_of(scratch, scratch->flow_hash);
	if (!order)
		return false;
	struct ring_lock *ring = only_value(&sluice_lock);
	if (!ring)
		return false;
	bpf_spin_lock(&ring->lock);
	context->serial = shared->steered += frames;
	context->sequence = link->steered += frames;
	ticket->first = order->steered;
	order->steered += ticket->segments;
	claim_credit(order, scratch, need_of(skb, ingress, &scratch->packet), skb->len);
	bpf_spin_unlock(&ring->lock);
	return true;
}

// file_context puts the context in its slot, and the tag on the frame.
static __always_inline bool file_context(struct __sk_buff *skb, bool ethernet, struct scratch *scratch)
{
	struct context *context = &scratch->context, *slot = value_at(&sluice_contexts, scratch, context->serial & (context_slots - 1));
	if (!slot)
		return false;
	if (ethernet && bpf_skb_load_bytes(skb, TAG_AT(true), &context->displaced, sizeof context->displaced))
		return false;
	// First, so that a reader which is a whole round behind can tell.
	slot->serial = context->serial;
	barrier();
	__builtin_memcpy(slot, context, __builtin_offsetof(struct context, cgroups));
	if (context->flags & CONTEXT_OWNED)
		__builtin_memcpy(slot->cgroups, context->cgroups, sizeof slot->cgroups);
	if (ethernet)
		return bpf_skb_store_bytes(skb, TAG_AT(true), &context->serial, sizeof context->serial, 0) == 0;
	// A second tag would go into the frame.
	return (!skb->vlan_present || bpf_skb_vlan_pop(skb) == 0) && bpf_skb_vlan_push(skb, bpf_htons(ETH_P_8021Q), context->serial) == 0;
}

// untag makes a frame that has been written as it was, and returns its slot, which the caller must free.
static __always_inline struct returning *untag(struct __sk_buff *skb, bool ethernet, struct scratch *scratch)
{
	if (bpf_skb_load_bytes(skb, TAG_AT(ethernet), &scratch->tag, sizeof scratch->tag))
		return 0;
	struct returning *slot = value_at(&sluice_returns, scratch, scratch->tag % RETURN_SLOTS);
	if (!slot || slot->tag != (scratch->tag | TAG_IN_USE))
		return 0;
	return bpf_skb_store_bytes(skb, TAG_AT(ethernet), &slot->displaced, sizeof slot->displaced, 0) ? 0 : slot;
}
