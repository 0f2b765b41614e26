// Package shaping tests the built binary with real traffic between throw-away hosts.
//
// A busy machine can only slow traffic down. So the tests hold upper bounds on
// rate exactly, and give everything else wide margins and several tries.
package shaping
