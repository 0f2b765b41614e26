package settings

import (
	"context"
	"fmt"
	"os"
	"regexp"
)

// LoadContext is Load that gives up when ctx ends.
func LoadContext(ctx context.Context, r Request) (Settings, error) { return LoadUntil(ctx, r, Load) }

// LoadAgain is LoadContext for a daemon that is running. It takes only a file that a reload could read again.
func LoadAgain(ctx context.Context, r Request) (Settings, error) {
	return LoadUntil(ctx, r, loadOrdinaryFile)
}

// ownDescriptor matches the paths that would give the daemon its own descriptors, not its client's.
var ownDescriptor = regexp.MustCompile(`^/(dev/(stdin$|stdout$|stderr$|fd/)|proc/(thread-)?self/)`)

func loadOrdinaryFile(r Request) (Settings, error) {
	// If it is missing, Load says so.
	if file, err := os.Stat(r.ConfigFile); ownDescriptor.MatchString(r.ConfigFile) || err == nil && !file.Mode().IsRegular() {
		return Settings{}, fmt.Errorf("%s is not an ordinary file, and the daemon must open it itself; save the policy in a file and name that", r.ConfigFile)
	}
	return Load(r)
}

// LoadUntil calls load, and leaves it behind when ctx ends, since a read from a pipe or a dead file server cannot be interrupted.
func LoadUntil(ctx context.Context, r Request, load func(Request) (Settings, error)) (Settings, error) {
	var loaded Settings
	done := make(chan error, 1)
	go func() {
		var err error
		loaded, err = load(r)
		done <- err
	}()
	select {
	case err := <-done:
		return loaded, err
	case <-ctx.Done():
		return Settings{}, fmt.Errorf("gave up reading %s: %w", r.ConfigFile, ctx.Err())
	}
}
