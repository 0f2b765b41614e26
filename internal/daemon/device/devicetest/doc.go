// Package devicetest is a link made of socket pairs, for tests of the daemon that need no root.
package devicetest
