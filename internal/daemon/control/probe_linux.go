package control

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// Probe reports whether a daemon started like this process could make its socket.
func Probe() error {
	address, err := Here(fmt.Sprintf("probe:%d", os.Getpid())) // no interface has a colon
	if err != nil {
		return err
	}
	listener, err := Listen(context.Background(), address)
	if errors.Is(err, ErrLocked) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w; run as root (sudo), or set SLUICE_RUNTIME_DIR to a folder that can be written", err)
	}
	return listener.Close()
}
