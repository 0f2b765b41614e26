package output

import "os"

// Scratch is a temporary file for what would not fit in memory.
type Scratch struct{ *os.File }

// NewScratch makes one in the system's temporary folder.
func NewScratch() (Scratch, error) {
	f, err := os.CreateTemp("", "sluice-")
	if err == nil {
		_ = os.Remove(f.Name()) // so that not even a kill leaves it; Windows refuses until it is closed
	}
	return Scratch{f}, err
}

// Discard closes and removes the file. Nobody wants its content, so nothing can fail.
func (s Scratch) Discard() {
	_ = s.Close()
	_ = os.Remove(s.Name())
}
