package output

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"sluice/internal/offline/compression"
)

// headBytes is enough to recognise any file that Sluice writes.
const headBytes = 4096

// Kind is a sort of file that Sluice writes.
type Kind struct {
	Name   string                 // as in "a report of sluice replay"
	Begins func(head []byte) bool // whether a file that begins so, once unpacked, is one
}

// Check is the rule for every output that is not forced: it may replace only an empty
// file or an earlier output of its kind, and never an input.
func (k Kind) Check(path string, inputs ...string) error {
	why := k.whyKept(path)
	for _, input := range inputs {
		if Overwrites(path, input) {
			why = fmt.Sprintf("the input %q", input)
		}
	}
	if why != "" {
		return fmt.Errorf("%q would overwrite %s; choose another name, or add --force", path, why)
	}
	return nil
}

// CheckFlag is Check for the path that a flag gives. It also refuses a name that promises a compression which cannot be written.
func (k Kind) CheckFlag(flag, path string, force bool, inputs ...string) error {
	if packing := compression.ForName(path); packing != nil && !packing.Supported() {
		return fmt.Errorf("%s %q: Sluice does not write %s; end the name in .gz, .zst or .lz4", flag, path, packing.Name)
	}
	if force || IsStdout(path) {
		return nil
	}
	if err := k.Check(path, inputs...); err != nil {
		return fmt.Errorf("%s %w", flag, err)
	}
	return nil
}

func (k Kind) whyKept(path string) string {
	info, err := os.Stat(path)
	switch {
	case err != nil: // if it cannot be created either, that will say why
		return ""
	case info.Mode().Type() == fs.ModeDevice:
		return "a disk"
	case !info.Mode().IsRegular() || info.Size() == 0:
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return "a file that cannot be read"
	}
	defer file.Close() //nolint:errcheck // only read
	if !k.Begins(unpackedHead(file)) {
		return "a file that is not " + k.Name
	}
	return ""
}

// unpackedHead returns as much as can be read, since an earlier run may have been killed.
func unpackedHead(file *os.File) []byte {
	head, _ := io.ReadAll(io.NewSectionReader(file, 0, headBytes))
	if kind := compression.Detect(head); kind != nil && kind.Supported() {
		if unpacked, err := kind.NewReader(file); err == nil {
			head, _ = io.ReadAll(io.LimitReader(unpacked, headBytes))
		}
	}
	return head
}
