// Package bpf holds the eBPF programs of package tun: their C source, and the
// objects and Go types that are generated from it. Begin with steer.c.
//
// The programs load with CAP_BPF alone, without CAP_PERFMON. The verifier then
// also follows branches that a processor could only speculate on, which rules
// out loops, and comparing packet pointers. One index by a variable, anywhere, stops
// it from merging paths, so the programs look such things up in maps.
// Linux 6.1 also refuses some narrow stores to the stack, so they keep nothing there.
package bpf

//go:generate ./generate.sh
