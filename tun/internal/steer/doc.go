// Package steer loads the eBPF programs of package bpf and is the Go side of their maps.
//
// [Programs] serve one TUN or TAP device, and each interface that is steered to it has a [Link].
// A packet's context crosses the device in a ring of slots: see [Programs.Unwrap] and [Programs.Wrap].
// A link's [Tables] let packets stay in the kernel, and order_linux.go keeps those from overtaking the rest.
package steer
