// Package datapath moves the packets of one interface through the engine.
//
// A [Path] has a packet loop for each direction. All the loops whose packets come through one
// device share a thread, the worker. Only that thread touches a loop's state. Other goroutines
// hold a [Direction], which sends the worker functions to run between packets.
package datapath
