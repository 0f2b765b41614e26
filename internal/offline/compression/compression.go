// Package compression reads and writes the compressions that Wireshark reads: gzip, zstd and LZ4.
package compression

import (
	"bytes"
	"compress/gzip"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// MagicBytes is how much of a file Detect needs.
const MagicBytes = 4

// Kind is one compression. Of those that Wireshark does not read, only the name is known.
type Kind struct {
	Name      string // also that of its program
	NewReader func(packed io.Reader) (io.Reader, error)
	NewWriter func(output io.Writer) (io.WriteCloser, error) // closing the writer leaves the output open

	extensions, magics []string
}

var kinds = []*Kind{
	{
		Name: "gzip", extensions: []string{".gz"}, magics: []string{"\x1f\x8b"},
		NewReader: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) },
		NewWriter: func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil },
	},
	{
		// pzstd begins with a skippable frame.
		Name: "zstd", extensions: []string{".zst", ".zstd"}, magics: []string{"\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"},
		// Neither starts a goroutine, so one that is abandoned needs no closing.
		NewReader: func(r io.Reader) (io.Reader, error) {
			const longestWindow = 128 << 20 // as the zstd program allows unasked
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(longestWindow))
		},
		NewWriter: func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)) },
	},
	{
		Name: "lz4", extensions: []string{".lz4"}, magics: []string{"\x04\x22\x4d\x18"},
		NewReader: func(r io.Reader) (io.Reader, error) { return lz4.NewReader(r), nil },
		NewWriter: func(w io.Writer) (io.WriteCloser, error) {
			packer := lz4.NewWriter(w)
			return packer, packer.Apply(lz4.BlockSizeOption(lz4.Block64Kb)) // Wireshark 4.0 fails on larger blocks
		},
	},
	{Name: "xz", extensions: []string{".xz"}, magics: []string{"\xfd7zX"}},
	{Name: "bzip2", extensions: []string{".bz2"}, magics: []string{"BZh"}},
}

// Detect returns the compression of a file that begins so, or nil.
func Detect(start []byte) *Kind {
	for _, kind := range kinds {
		if slices.ContainsFunc(kind.magics, func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) }) {
			return kind
		}
	}
	return nil
}

// ForName returns the compression that a file's name asks for, or nil.
func ForName(name string) *Kind {
	for _, kind := range kinds {
		if slices.Contains(kind.extensions, strings.ToLower(filepath.Ext(name))) {
			return kind
		}
	}
	return nil
}

// Supported reports whether NewReader and NewWriter may be called.
func (k *Kind) Supported() bool { return k.NewReader != nil }
