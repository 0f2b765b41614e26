// Package command tests "sluice exec" and "sluice run --tun" with the built binary, as root, under sudo and as a plain user.
package command
