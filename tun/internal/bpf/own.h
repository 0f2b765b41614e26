// The packets of the daemon's own sockets belong to no class: a probe must not measure
// our own queue, and the renewal of a budget must not wait behind the share that it renews.
#pragma once

#include "link.h"
#include "parse.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, struct own_flow);
	__type(value, __u8);
} sluice_own SEC(".maps");

// is_own is for a parsed packet.
static __always_inline bool is_own(struct __sk_buff *skb, bool ingress, bool ethernet, const struct link *link, struct scratch *scratch)
{
	const struct packet *p = &scratch->packet;
	__u64 proto = p->fields[FIELD_PROTO].low, ports;
	if (proto == PROTO_ICMP || proto == PROTO_ICMPV6) {
		const __u32 id_at = 4;
		__u32 at = (ethernet ? ETHERNET_BYTES : 0) + (p->fields[FIELD_VERSION].low == 4 ? sizeof(struct ipv4_header) : sizeof(struct ipv6_header));
		if (bpf_skb_load_bytes(skb, at + id_at, &scratch->echo_id, sizeof scratch->echo_id))
			return false;
		ports = (__u64)bpf_ntohs(scratch->echo_id) << 16 | p->full_length;
	} else if (link->exempt_connections) {
		__u64 src = (__u16)(p->fields[FIELD_SRC_PORT].low - 1), dst = (__u16)(p->fields[FIELD_DST_PORT].low - 1);
		ports = ingress ? dst << 16 | src : src << 16 | dst;
	} else {
		return false;
	}
	struct own_flow *flow = &scratch->own_flow;
	if (ingress) {
		flow->near = p->fields[FIELD_DST];
		flow->far = p->fields[FIELD_SRC];
	} else {
		flow->near = p->fields[FIELD_SRC];
		flow->far = p->fields[FIELD_DST];
	}
	flow->proto_and_ports = proto << 32 | ports;
	return bpf_map_lookup_elem(&sluice_own, flow);
}
