// Package thread runs functions that change their thread for good, as by
// entering a network namespace or giving up a privilege. It works on Linux.
package thread
