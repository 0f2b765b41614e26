// Package netdev deals with the host's network interfaces for package tun. It opens
// namespaces and follows their changes, tells the kinds of link apart, attaches
// eBPF programs by TCX or a tc filter, and keeps two shapers off one interface.
package netdev
