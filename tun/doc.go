// Package tun carries a Linux interface's packets to a program and back.
//
// [Attach] steers an existing interface through TUN or TAP devices with
// eBPF. [Pair] creates a test interface, which needs no eBPF.
// A [Group] attaches many interfaces to the same few devices.
// Each gives a [Link] with a [Port] for each direction: read a packet and its
// [Context] from the port, and write both back when it may go on.
//
// Steering fails open. Packets come to a port only while its reader calls
// [Port.Beat], so when the program hangs or dies they go their usual way.
//
// The package is empty on other systems.
package tun
