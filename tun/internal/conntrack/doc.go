// Package conntrack finds a packet's connection mark, and its address behind NAT.
//
// It asks over netlink, once for each flow, which needs only CAP_NET_ADMIN. To ask
// from eBPF would need CAP_SYS_ADMIN wherever conntrack is a module.
package conntrack
