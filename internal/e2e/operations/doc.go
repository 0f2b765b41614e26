// Package operations holds live tests of what an operator does with a running
// daemon: looking at it, changing it, recording from it and monitoring it.
package operations
