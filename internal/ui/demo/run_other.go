//go:build !linux

package demo

import (
	"context"
	"io"
)

// Run shows the demo. Live shaping needs Linux, so here it is a replay.
func Run(ctx context.Context, out io.Writer) error {
	return replay(ctx, out, "live shaping needs Linux")
}
