package pcap

import (
	"io"
	"strings"

	"sluice/internal/packet"
)

// Recording is what a pcapng file of "sluice capture" says of itself, as its
// interface's description. Each packet's context is then its comment.
type Recording struct {
	Direction string   // "egress" or "ingress"; empty for any other capture, or one that joins both
	Keys      []string // the policy keys whose context it keeps
}

const recordingPrefix = "sluice capture: "

func (r Recording) String() string {
	return recordingPrefix + strings.Join(append([]string{r.Direction}, r.Keys...), " ")
}

// ParseRecording reads what String wrote.
func ParseRecording(description string) (Recording, bool) {
	text, ours := strings.CutPrefix(description, recordingPrefix)
	words := strings.Fields(text)
	if !ours || len(words) == 0 || words[0] != "egress" && words[0] != "ingress" {
		return Recording{}, false
	}
	return Recording{Direction: words[0], Keys: words[1:]}, true
}

// Recording describes the interfaces that have been read so far.
func (r *Reader) Recording() Recording {
	if ng, ok := r.records.(*ngReader); ok {
		return ng.recording
	}
	return Recording{}
}

// ReadRecording reads as far as the first packet. What is wrong with the file is left for a Reader to report.
func ReadRecording(input io.Reader) Recording {
	r, err := NewReader(input)
	if err != nil {
		return Recording{}
	}
	_ = r.Read(new(Packet))
	return r.Recording()
}

func (r *ngReader) addRecording(added Recording) {
	if r.contexts == nil {
		r.recording, r.contexts = added, map[string]*packet.Context{}
	} else if added.Direction != r.recording.Direction {
		r.recording.Direction = ""
	}
}

// contextIn returns the first of a packet's comments that is a context, or nil.
func (r *ngReader) contextIn(options []byte) (c *packet.Context, err error) {
	const maxContexts = 1024
	err = r.eachOption(options, func(code uint16, comment []byte) {
		if code != optionComment || c != nil {
			return
		}
		if c = r.contexts[string(comment)]; c != nil {
			return
		}
		text := string(comment)
		if parsed, ok := packet.ParseContext(text); ok {
			if len(r.contexts) == maxContexts {
				clear(r.contexts)
			}
			c, r.contexts[text] = &parsed, &parsed
		}
	})
	return c, err
}
