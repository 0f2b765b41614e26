// Package daemon runs the engine on live traffic.
//
// Each direction has one packet loop on a thread of its own (loop). Nothing
// else touches a loop's state: other goroutines post functions to it (mailbox).
// Around the loops are changes of policy (change), a sample each second for
// status and metrics (sampler, status), and recording (tap).
package daemon
