// A PTP event must stay in the kernel to keep its timestamp. Anyone can forge one, so it pays like any
// other packet. It goes on ahead, on credit, while a copy of it meets the engine and is then discarded.
// If the engine drops the copy, the flow's next packet of that length is discarded instead.
//
// A flow has credit while it owes nothing and its last packet has been written, so none overtakes another.
#pragma once

#include "order.h"

enum need {
	NEEDS_NOTHING,
	NEEDS_ORDER,        // others of its flow may need credit
	NEEDS_CREDIT,
	NEEDS_FIRST_CREDIT, // this host's own PTP daemon, which takes a missing timestamp for a fault
};

static __always_inline enum need need_of(struct __sk_buff *skb, bool ingress, const struct packet *p)
{
	const __u32 ptp_event_port = 319, longest_ptp_event = 256;
	if (!p->segments || p->fields[FIELD_DST_PORT].low != ptp_event_port + 1 || p->fields[FIELD_PROTO].low != PROTO_UDP)
		return NEEDS_NOTHING;
	if (skb->len > longest_ptp_event || p->segments > 1)
		return NEEDS_ORDER;
	return !ingress && !skb->ingress_ifindex && p->fields[FIELD_SRC_PORT].low == ptp_event_port + 1 ? NEEDS_FIRST_CREDIT : NEEDS_CREDIT;
}

// claim_credit is for a packet that has its serial and its ticket. A claim is some bits of its flow's hash, and then its serial.
static __always_inline void claim_credit(struct order *order, struct scratch *scratch, enum need need, __u32 bytes)
{
	struct context *context = &scratch->context;
	context->claim = 0;
	if (need == NEEDS_NOTHING)
		return;
	__u64 last = order->last_claim, flow = (__u16)(scratch->flow_hash >> 32) | 1;
	bool settled = last ? last >> 48 == flow && !(__u32)last && !order->owed_bytes : need == NEEDS_FIRST_CREDIT;
	barrier(); // a writer notes its tag before it settles a claim
	if (settled && need != NEEDS_ORDER && order->written == order->returned) {
		context->flags |= CONTEXT_COPY;
		order->owed_bytes = bytes;
	}
	context->claim = flow << 16 | context->serial;
	order->last_claim = (__u64)context->claim << 32 | context->ticket.segments;
}
