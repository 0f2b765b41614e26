// Package daemon is the supervisor: it joins an instance, which shapes an interface, to
// signals and systemd (supervisor), to the configuration file (change), and to the
// control socket and the metrics port (service, servers, clients).
//
// Each request runs on its client's goroutine, so none can hold up the supervisor.
package daemon
