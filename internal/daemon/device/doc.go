// Package device is all that the daemon asks of an interface, and the way to get it from package tun.
package device
