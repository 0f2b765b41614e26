package sheet

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	leadingNumber = regexp.MustCompile(`^[\d.,](?:[\d.,'’ ]*\d)?`)
	spacedGroups  = regexp.MustCompile(`^\d{1,3}(?:['’ ]\d{3})+(?:[.,]\d+)?$`)
	commaGroups   = regexp.MustCompile(`^[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?$`)
	pointGroups   = regexp.MustCompile(`^[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?$`)
)

// PlainNumber rewrites the number that a cell begins with to have a decimal point and no groups: "1.000,5 kbit"
// becomes "1000.5 kbit". It refuses "1,000", and "1.000" too where semicolons suggest decimal commas.
func (s *Sheet) PlainNumber(cell string) (string, error) {
	number := leadingNumber.FindString(cell)
	rest := cell[len(number):]
	without := func(marks string) string {
		return strings.Map(func(c rune) rune {
			if strings.ContainsRune(marks, c) {
				return -1
			}
			return c
		}, number)
	}
	oneMark := len(number)-len(without(".,")) == 1
	switch {
	case oneMark && (commaGroups.MatchString(number) || pointGroups.MatchString(number) && s.reader.Comma == ';'):
		fraction := strings.TrimSuffix(strings.TrimRight(strings.Replace(number, ",", ".", 1), "0"), ".")
		if len(fraction) == len(number) {
			fraction += "0"
		}
		return "", fmt.Errorf("%q could mean %s or %s; write one of those", cell, without(".,"), fraction)
	case spacedGroups.MatchString(number):
		number = without("'’ ")
	case commaGroups.MatchString(number):
		number = without(",")
	case pointGroups.MatchString(number) && !oneMark:
		number = without(".")
	}
	return strings.Replace(number, ",", ".", 1) + rest, nil
}
