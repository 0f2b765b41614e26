// Package statefile keeps what a daemon's quotas have used, in a file that outlives it.
package statefile
