package units

import (
	"fmt"
	"strconv"
	"strings"

	"sluice/policy/internal/words"
)

// DSCP is a DiffServ code point: the upper six bits of the traffic class.
type DSCP uint8

// The code point that marks by default, and the highest.
const (
	LowerEffort = DSCP(1)
	MaxDSCP     = 63
)

var dscpByName = map[string]DSCP{
	"DF": 0, "BE": 0, "LE": LowerEffort, "VOICE-ADMIT": 44, "VA": 44, "EF": 46,
	"CS0": 0, "CS1": 8, "CS2": 16, "CS3": 24, "CS4": 32, "CS5": 40, "CS6": 48, "CS7": 56,
	"AF11": 10, "AF12": 12, "AF13": 14, "AF21": 18, "AF22": 20, "AF23": 22,
	"AF31": 26, "AF32": 28, "AF33": 30, "AF41": 34, "AF42": 36, "AF43": 38,
}

func (d DSCP) String() string {
	class, precedence := d>>3, d&7
	switch {
	case d == LowerEffort:
		return "LE"
	case d == dscpByName["EF"]:
		return "EF"
	case d == dscpByName["VOICE-ADMIT"]:
		return "VOICE-ADMIT"
	case precedence == 0 && d <= MaxDSCP:
		return fmt.Sprintf("CS%d", class)
	case d.assured():
		return fmt.Sprintf("AF%d%d", class, precedence/2)
	}
	return strconv.Itoa(int(d))
}

func (d DSCP) assured() bool {
	class, precedence := d>>3, d&7
	return class >= 1 && class <= 4 && precedence != 0 && precedence%2 == 0
}

// Colour returns the colour that d stands for by custom: yellow for AFx2, red for AFx3, else green.
func (d DSCP) Colour() Colour {
	if d.assured() {
		return Colour(d&7/2 - 1)
	}
	return Green
}

// ParseDSCP reads a name, such as EF, or a number.
func ParseDSCP(text string) (DSCP, error) {
	if dscp, named := dscpByName[strings.ToUpper(strings.ReplaceAll(words.WithoutSpaces(text), "_", "-"))]; named {
		return dscp, nil
	}
	number, err := words.ParseInteger(text, 0, MaxDSCP)
	if err != nil {
		return 0, fmt.Errorf("%q is not a DSCP; use a name such as LE, CS1, AF11 or EF, or a number from 0 to 63", text)
	}
	return DSCP(number), nil
}

// Colour is a meter's judgement of a packet.
type Colour uint8

// The colours, from best to worst.
const (
	Green Colour = iota
	Yellow
	Red
)

func (c Colour) String() string { return words.NameOf(c, "Colour", "green", "yellow", "red") }
