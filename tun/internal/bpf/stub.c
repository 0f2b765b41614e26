//go:build ignore

// A filter outlives its process, so it holds only this stub. The kernel empties
// the table when our descriptor closes, and the stub then does nothing.

#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_helpers.h>

char _license[] SEC("license") = "Apache-2.0";

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} sluice_jump SEC(".maps");

SEC("tc")
int sluice_stub(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &sluice_jump, 0);
	return TC_ACT_UNSPEC;
}
