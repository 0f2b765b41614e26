package main

import (
	"io"

	"sluice/internal/offline/pcap"
)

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
