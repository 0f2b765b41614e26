package match

import (
	"fmt"
	"net"
	"strings"

	"sluice/internal/packet"
	"sluice/policy/internal/words"
)

const macBits = 48

var macSyntax = &syntax{
	list: numberList(parseMACRange),
	one: func(word string) (traitValue, error) {
		spans, err := parseMACRange(word)
		return traitValue{number: spans[0].low}, err
	},
	bits: macBits,
}

// parseMACRange reads an address, or a prefix such as a maker's.
func parseMACRange(item string) ([]span, error) {
	text, length, isPrefix := strings.Cut(item, "/")
	address, err := net.ParseMAC(strings.TrimSpace(text))
	bits := macBits
	if isPrefix && err == nil {
		bits, err = words.ParseInteger(length, 0, macBits)
	}
	if err != nil || 8*len(address) != macBits {
		return []span{{}}, fmt.Errorf(`%q is not a MAC address or a prefix; write it as in "00:00:5e:00:53:01" or "00:00:5e:00:00:00/24"`, item)
	}
	number, free := int64(packet.MACNumber(address)), int64(1)<<(macBits-bits)-1
	return []span{{number &^ free, number | free}}, nil
}
