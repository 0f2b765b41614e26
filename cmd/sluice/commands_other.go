//go:build !linux

package main

import (
	"context"

	"github.com/spf13/cobra"
)

func linuxCommands() []*cobra.Command { return nil }

func changesOver(context.Context, string, string) (report string, warnings []string) { return "", nil }

func runAsPlugin() bool { return false }
