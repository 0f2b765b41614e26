// Package statefile stores what must outlive a daemon: what its quotas have used, and its kept changes.
package statefile
