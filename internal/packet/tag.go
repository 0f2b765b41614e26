package packet

// A frame crosses the daemon's device with a tag that names the slot of its context. ring.h in the eBPF source says where and why.

const (
	macAddressesBytes = 12
	vlanTagBytes      = 4
	tagBytes          = 2
)

// TagPlace returns the bytes of a frame that a tag lies over, or nil if it is too short to have them.
func TagPlace(frame []byte, framing Framing) []byte {
	const inIPHeader = 4
	at := inIPHeader
	if IsEthernet(framing) {
		at = macAddressesBytes - tagBytes
	}
	at += VirtioLength(framing)
	if len(frame) < at+tagBytes {
		return nil
	}
	return frame[at:][:tagBytes]
}

// TakeVLANTag returns the tag that a TUN device has written into a bare IP packet, and the packet
// as it was, which is the end of data. That is nil if data is too short.
func TakeVLANTag(data []byte, framing Framing) (tag uint16, frame []byte) {
	at := VirtioLength(framing) + macAddressesBytes
	if len(data) < at+vlanTagBytes {
		return 0, nil
	}
	tag, frame = be.Uint16(data[at+2:]), data[vlanTagBytes:]
	copy(frame, data[:at])
	if framing.hasVirtio() {
		for _, offset := range [...]int{virtioHeaderLength, virtioChecksumStart} {
			native.PutUint16(frame[offset:], uint16(max(int(native.Uint16(frame[offset:]))-vlanTagBytes, 0)))
		}
	}
	return tag, frame
}
