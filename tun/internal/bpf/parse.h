// Reads a packet's headers as internal/packet would, and gives up at the least doubt.
#pragma once

#include "shared.h"

#define ADDRESSES_BYTES 12 // of an Ethernet header
#define ETHERNET_BYTES 14
#define MAX_TRAILER_BYTES 64

static __always_inline bool is_extension(__u64 proto)
{
	return proto == PROTO_HOP_BY_HOP || proto == PROTO_ROUTING || proto == PROTO_FRAGMENT || proto == PROTO_AUTH || proto == PROTO_DESTINATION;
}

// The parsers of IP return the packet's length, or 0.

static __always_inline __u32 parse_ipv4(struct __sk_buff *skb, __u32 at, struct packet *p, struct ipv4_header *ip)
{
	const __u16 more_or_offset = 0x3fff;
	if (bpf_skb_load_bytes(skb, at, ip, sizeof *ip))
		return 0;
	p->fields[FIELD_VERSION].low = 4;
	p->fields[FIELD_SRC] = (struct value){0, bpf_ntohl(ip->src)};
	p->fields[FIELD_DST] = (struct value){0, bpf_ntohl(ip->dst)};
	p->fields[FIELD_DSCP].low = ip->tos >> 2;
	p->fields[FIELD_PROTO].low = ip->proto;
	if (ip->version_and_length != 0x45 || ip->fragment & bpf_htons(more_or_offset))
		return 0;
	return bpf_ntohs(ip->length);
}

static __always_inline __u32 parse_ipv6(struct __sk_buff *skb, __u32 at, struct packet *p, struct ipv6_header *ip)
{
	if (bpf_skb_load_bytes(skb, at, ip, sizeof *ip))
		return 0;
	p->fields[FIELD_VERSION].low = 6;
	p->fields[FIELD_SRC] = (struct value){bpf_be64_to_cpu(ip->src[0]), bpf_be64_to_cpu(ip->src[1])};
	p->fields[FIELD_DST] = (struct value){bpf_be64_to_cpu(ip->dst[0]), bpf_be64_to_cpu(ip->dst[1])};
	p->fields[FIELD_DSCP].low = bpf_ntohs(ip->version_and_class) >> 6 & 0x3f;
	p->fields[FIELD_PROTO].low = ip->proto;
	if (bpf_ntohs(ip->version_and_class) >> 12 != 6 || !ip->payload_length || is_extension(ip->proto))
		return 0;
	return sizeof *ip + bpf_ntohs(ip->payload_length);
}

// parse_transport returns the length of the header that each segment repeats, or -1.
static __always_inline int parse_transport(struct __sk_buff *skb, __u32 at, struct packet *p, union transport_header *header)
{
	const __u8 router_solicitation = 133, redirect = 137;
	int bytes = 0;

	p->fields[FIELD_SRC_PORT].low = p->fields[FIELD_DST_PORT].low = 0;
	p->tcp_flags = 0;
	switch (p->fields[FIELD_PROTO].low) {
	case PROTO_TCP:
		if (bpf_skb_load_bytes(skb, at, header, sizeof *header) || (bytes = (header->words >> 4) * 4) < 20)
			return -1;
		p->tcp_flags = header->flags;
		break;
	case PROTO_UDP:
		bytes = 8;
		// fall through
	case PROTO_DCCP:
	case PROTO_SCTP:
	case PROTO_UDPLITE:
		if (bpf_skb_load_bytes(skb, at, header, 4))
			return -1;
		break;
	case PROTO_ICMPV6: // the engine decides what is neighbour discovery
		if (bpf_skb_load_bytes(skb, at, header, 1) || (header->icmp_type >= router_solicitation && header->icmp_type <= redirect))
			return -1;
		return 0;
	default:
		return 0;
	}
	p->fields[FIELD_SRC_PORT].low = bpf_ntohs(header->src) + 1;
	p->fields[FIELD_DST_PORT].low = bpf_ntohs(header->dst) + 1;
	return bytes;
}

// parse takes whole IP packets with no options or extension headers, and with
// no VLAN tag but the one that the kernel has lifted out. Of any other IP packet
// it still gives the version and the addresses.
static __always_inline bool parse(struct __sk_buff *skb, bool ethernet, struct scratch *scratch)
{
	struct packet *p = &scratch->packet;
	__u32 link_bytes = ethernet ? ETHERNET_BYTES : 0, header_bytes, length;

	p->segments = p->fields[FIELD_VERSION].low = 0;
	scratch->protocol = skb->protocol;
	if (ethernet && bpf_skb_load_bytes(skb, ADDRESSES_BYTES, &scratch->protocol, sizeof scratch->protocol))
		return false;
	p->fields[FIELD_VLAN].low = skb->vlan_present ? skb->vlan_tci & 0x0fff : 0;

	if (scratch->protocol == bpf_htons(ETH_P_IP)) {
		header_bytes = sizeof(struct ipv4_header);
		length = parse_ipv4(skb, link_bytes, p, &scratch->ipv4);
	} else if (scratch->protocol == bpf_htons(ETH_P_IPV6)) {
		header_bytes = sizeof(struct ipv6_header);
		length = parse_ipv6(skb, link_bytes, p, &scratch->ipv6);
	} else {
		return false;
	}
	// A length beyond the frame wraps round, and so fails this too.
	if (!length || skb->len - link_bytes - length > MAX_TRAILER_BYTES)
		return false;

	int transport_bytes = parse_transport(skb, link_bytes + header_bytes, p, &scratch->transport);
	__u32 segment_bytes = skb->gso_size;
	header_bytes += transport_bytes;
	if (transport_bytes < 0 || length < header_bytes || (segment_bytes && !transport_bytes))
		return false;

	__u32 payload = length - header_bytes;
	__u32 full_segments = segment_bytes && payload ? (payload - 1) / segment_bytes : 0;
	p->full_length = full_segments ? header_bytes + segment_bytes : length;
	p->last_length = length - full_segments * segment_bytes;
	p->segments = full_segments + 1;
	return true;
}
