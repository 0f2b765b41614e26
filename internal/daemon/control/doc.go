// Package control is a daemon's control socket, which only root can use: where it is, who may connect, and the commands' client of the API on it.
//
// A daemon has one socket. Its file has a hard link for each of the daemon's interfaces, so that a command finds the daemon by any of them.
package control
