// What the programs share with each other and with Go. Each direction has its own copy.
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// Verdicts, the same for a filter and for TCX.
#define NEXT (-1) // on to later filters, as if we were not there
#define DROP 2

// The programs tell each other where a packet has been through its tc_index,
// which survives a redirect and leaves the mark to firewalls and VPNs.
enum note {
	NOTE_STEERED = 0x51c0,
	NOTE_RETURNED,
	NOTE_RETURNED_TO_PORT, // of a bridge
	NOTE_PAID_AT_PORT,
};

enum context_flag {
	CONTEXT_VERIFIED = 1 << 0, // the card has checked the transport checksum
	CONTEXT_AT_PORT = 1 << 1,  // it was steered at a port of the bridge
	CONTEXT_OWNED = 1 << 2,    // uid and cgroups are set
};

#define CGROUP_LEVELS 8

// What the kernel knew about a packet. internal/packet reads it.
struct context {
	__u64 cookie;
	__u32 flags;
	__u32 ifindex;
	__u32 mark;
	__u32 priority;
	__u32 uid;
	__u32 unused;
	__u64 cgroups[CGROUP_LEVELS]; // from below the root downwards; sent only if owned
};

// Memory that Go maps, and so reads and writes without system calls.
struct shared {
	__s64 steer_until;    // the lease, on CLOCK_MONOTONIC in nanoseconds
	__u64 bridge_address; // set while the bridge is steered at its ports
	__u32 paused;
	__u32 device_index; // our device; 0 stops steering
	__u32 link_index;   // the interface that packets return to
	__u32 exempt_slot;  // the rules in use; 0 for none
	__u32 gather_owner;
	__u32 tunnel_mtu; // the longest IP packet that fits the tunnel's path, if that is under its MTU
	__u8 to_next_cache_line[24];

	// Of the packet that the reader is writing.
	__u32 return_flags;
	__u32 return_ifindex;
	__u32 return_mark;
	__u32 return_priority;

	// Written by the programs.
	__u64 too_big_paid_until;
	__u64 ptp_paid_until;
	__u32 saw_rps;
	__u32 unused;
};

// The order is that of internal/exempt.
enum field {
	FIELD_SRC,
	FIELD_DST,
	FIELD_SRC_PORT, // one more than the port, or 0 if there is none
	FIELD_DST_PORT,
	FIELD_DSCP,
	FIELD_VLAN,
	FIELD_PROTO,
	FIELD_VERSION,
	FIELD_COUNT,
};

// A number wide enough for any field, in host byte order.
struct value {
	__u64 high, low;
};

// What parse found.
struct packet {
	struct value fields[FIELD_COUNT];
	__u32 segments;    // how many packets it is on the wire; 0 if parse gave up
	__u32 full_length; // the IP length of each segment but the last
	__u32 last_length;
	__u32 dont_fragment;
};

// A packet stays on one processor from steer to guard, so this can go with it.
struct scratch {
	struct packet packet;
	struct context context;
	__u32 key; // here, since each store to the stack would cost a speculation barrier
	__u32 unused;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct shared);
} sluice_shared SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} sluice_scratch SEC(".maps");

static __always_inline void *only_value(void *map)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(map, &zero);
}

static __always_inline int redirect_to_device(struct __sk_buff *skb, const struct shared *shared)
{
	__u32 device = shared->device_index;
	if (!device)
		return NEXT;
	skb->tc_index = NOTE_STEERED;
	return bpf_redirect(device, 0);
}

// The few numbers that we need from the kernel's headers, which assume the host's byte order.
enum {
	ETH_P_IP = 0x0800,
	ETH_P_IPV6 = 0x86dd,
	ETH_P_1588 = 0x88f7,

	PACKET_HOST = 0,
	PACKET_OTHERHOST = 3,

	PROTO_HOP_BY_HOP = 0,
	PROTO_TCP = 6,
	PROTO_UDP = 17,
	PROTO_DCCP = 33,
	PROTO_ROUTING = 43,
	PROTO_FRAGMENT = 44,
	PROTO_AUTH = 51,
	PROTO_ICMPV6 = 58,
	PROTO_DESTINATION = 60,
	PROTO_SCTP = 132,
	PROTO_UDPLITE = 136,
};
