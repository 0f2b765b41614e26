// Package telemetry measures the traffic of one interface, and describes it.
//
// On the packet thread, a recorder fills a window with delays and the busiest flows. Once a second the
// sampler swaps that window for an empty one, and turns it and the engine's counters into rates and percentiles.
package telemetry
