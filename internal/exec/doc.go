// Package exec runs one command behind a shaped link, for "sluice exec". It works on Linux.
//
//	launcher ─▶ shaper ─▶ command
//
// The launcher is the process that the user started. It starts Sluice again as the
// shaper, in a user namespace if it lacks privileges, and passes signals on. The shaper
// is a daemon's supervisor with a link of its own. Whichever of the two outlives the
// other ends the command and all that it started.
package exec
