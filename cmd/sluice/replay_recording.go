package main

import (
	"io"
	"os"
	"slices"

	"sluice/internal/offline/output"
	"sluice/internal/offline/pcap"
	"sluice/internal/settings"
)

// recordingOf looks at the head of a capture before the policy is chosen. A pipe can be read only once, so it says nothing.
func recordingOf(path string) pcap.Recording {
	if path == output.Standard {
		path = os.Stdin.Name()
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return pcap.Recording{}
	}
	file, err := os.Open(path)
	if err != nil {
		return pcap.Recording{}
	}
	defer file.Close() //nolint:errcheck // only read
	return pcap.ReadRecording(io.NewSectionReader(file, 0, info.Size()))
}

// followRecording lets a daemon's own file and flags serve for its capture, on any machine.
func followRecording(request settings.Request, recording pcap.Recording, split bool) settings.Request {
	request.AllowUnknownUsers = slices.Contains(recording.Keys, "user")
	if split || recording.Direction == "" || request.Direction != "" && request.Direction != "both" {
		return request
	}
	if recording.Direction == "ingress" && request.IngressRate != "" {
		request.Values["rate"] = request.IngressRate
		delete(request.Values, "pace")
	}
	request.Direction, request.IngressRate = recording.Direction, ""
	return request
}
