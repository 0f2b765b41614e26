package offline

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sluice/internal/offline/output"
	"sluice/internal/offline/pcap"
)

// sortArguments tells captures from policies by their magic numbers. A pipe cannot be looked into, so
// when comparing it is a policy, unless nothing else is a capture. An empty file is one that tcpdump has just begun.
func sortArguments(args []string, comparing bool) (captures, policies []string) {
	unseen := -1 // among the policies
	for _, path := range args {
		isTOML := strings.HasSuffix(path, ".toml")
		isCapture := path == output.Standard || !comparing && !isTOML
		seen := peek(path, func(file *io.SectionReader) {
			isCapture = path == output.Standard || pcap.HasMagic(file) || file.Size() == 0 && !isTOML
		})
		if isCapture {
			captures = append(captures, path)
			continue
		}
		if !seen && !isTOML && unseen < 0 {
			unseen = len(policies)
		}
		policies = append(policies, path)
	}
	if captures == nil { // Reading the likeliest one will say what is wrong with it.
		likeliest := max(unseen, 0)
		captures = []string{policies[likeliest]}
		policies = slices.Delete(policies, likeliest, likeliest+1)
	}
	return captures, policies
}

// peek shows a regular file without consuming it, and reports whether it could.
func peek(path string, look func(*io.SectionReader)) bool {
	info, err := statInput(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file := os.Stdin
	if path != output.Standard {
		if file, err = os.Open(path); err != nil {
			return false
		}
		defer file.Close() //nolint:errcheck // only read
	}
	look(io.NewSectionReader(file, 0, info.Size()))
	return true
}

func statInput(path string) (fs.FileInfo, error) {
	if path == output.Standard {
		return os.Stdin.Stat()
	}
	return os.Stat(path)
}

// recordingOf looks at the head of a capture's files before the policy is chosen. A pipe can be read only once, so it says nothing.
func recordingOf(paths []string) (joined pcap.Recording) {
	first := true
	for _, path := range paths {
		var recording pcap.Recording
		hasHeader := true
		peek(path, func(file *io.SectionReader) { recording, hasHeader = pcap.ReadRecording(file) })
		if !hasHeader {
			continue
		}
		if first {
			joined, first = recording, false
		}
		if joined = joined.Join(recording); joined.Direction == "" {
			break
		}
	}
	return joined
}
