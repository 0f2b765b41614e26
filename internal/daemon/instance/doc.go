// Package instance shapes one interface. It holds the settings in force, and joins three
// parts that each have their own state and lock: the datapath, its telemetry and its controllers.
// It knows nothing of signals, sockets, files or systemd, and never ends the process.
package instance
