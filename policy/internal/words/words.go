// Package words reads the numbers, choices and names that people type, and suggests corrections.
package words

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/width"
)

// WithoutSpaces removes all white space.
func WithoutSpaces(text string) string { return strings.Join(strings.Fields(text), "") }

// NameOf returns the name of a constant, or for any other value its type and number.
func NameOf[T ~uint8](value T, typeName string, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return fmt.Sprintf("%s(%d)", typeName, uint8(value))
}

// The digits are bounded so that no input makes the arithmetic slow.
var quantityPattern = regexp.MustCompile(`^([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)([^\d.,]*)$`)

// SplitQuantity separates "1.5 Mbit/s" into an exact number and a unit without spaces.
func SplitQuantity(text string) (number *big.Rat, unit string, ok bool) {
	const longest = 256 // since every class below reads an inherited value again
	if len(text) > longest {
		return nil, "", false
	}
	parts := quantityPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return nil, "", false
	}
	number, ok = new(big.Rat).SetString(parts[1])
	return number, WithoutSpaces(parts[2]), ok
}

// Scale returns number × factor to the nearest integer. It saturates beyond any limit that we accept.
func Scale(number *big.Rat, factor int64) (rounded int64, exact bool) {
	product := new(big.Rat).Mul(number, big.NewRat(factor, 1))
	rounded, _ = strconv.ParseInt(product.FloatString(0), 10, 64)
	return rounded, product.IsInt()
}

// ParseInteger reads a decimal or 0x number. A leading zero does not mean octal.
func ParseInteger[T int | int64](text string, least, most T) (T, error) {
	digits, base := strings.ToLower(strings.TrimSpace(text)), 10
	if hex, isHex := strings.CutPrefix(digits, "0x"); isHex {
		digits, base = hex, 16
	}
	number, err := strconv.ParseInt(digits, base, 64)
	if err != nil || number < int64(least) || number > int64(most) {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, least, most)
	}
	return T(number), nil
}

// ParseChoice returns the index of text among the choices.
func ParseChoice(text string, choices ...string) (int, error) {
	word := strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(text), "_", " ")), "-")
	if index := slices.Index(choices, word); index >= 0 {
		return index, nil
	}
	return 0, fmt.Errorf("%q is not known; %s", text, Suggest(word, choices))
}

// ParseSwitch reads true, yes or on, and false, no or off.
func ParseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// Suggest names the choice nearest to a mistyped word, or all of them if none is near.
func Suggest(word string, choices []string) string {
	if nearest := Nearest(word, choices); nearest != "" {
		return DidYouMean(nearest)
	}
	return "use one of " + strings.Join(choices, ", ")
}

// DidYouMean offers a correction.
func DidYouMean(word string) string { return fmt.Sprintf("did you mean %q?", word) }

// Nearest returns "" if no choice is near.
func Nearest(word string, choices []string) string {
	const longestChoice = 32
	word = width.Fold.String(word) // as typed on an East Asian keyboard
	nearest, least := "", min(len(word)/3+2, 4)
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(word[:min(len(word), longestChoice)], choice)
		// People seldom mistype the first letter, so it settles a tie.
		if distance < least || distance == least && nearest != "" && strings.HasPrefix(word, choice[:1]) {
			nearest, least = choice, distance
		}
	}
	// A word that was cut short is likelier than one that was mistyped.
	const shortestStart = 3
	begun := slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return !strings.HasPrefix(choice, word) })
	if len(word) >= shortestStart && len(begun) > 0 {
		nearest = slices.MinFunc(begun, func(a, b string) int { return len(a) - len(b) })
	}
	return nearest
}

// Decimal prints a number without an exponent.
func Decimal(number *big.Rat) string {
	nearest, _ := number.Float64()
	return strconv.FormatFloat(nearest, 'f', -1, 64)
}

// SomeOf quotes the first few names, and counts the rest.
func SomeOf(names []string) string {
	const shown = 3
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, fmt.Sprintf("%.80q", name))
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
}

// NearestName is nearestWord for the names that users give, in which letter case counts. It sorts them.
func NearestName(name string, names []string) string {
	slices.Sort(names)
	if i := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) }); i >= 0 {
		return names[i]
	}
	return Nearest(name, names)
}

// IsNameRune also takes joiners, which are invisible, but part of emoji and of Persian and Indic words.
func IsNameRune(c rune) bool { return unicode.IsPrint(c) || unicode.Is(unicode.Join_Control, c) }

// ParseName reads the name of a class, a subscriber or a quota.
func ParseName(text string) (string, error) {
	isUnfit := func(c rune) bool { return c == '/' || !IsNameRune(c) }
	if len(text) > maxNameBytes || strings.ContainsFunc(text, isUnfit) {
		return "", fmt.Errorf(`%.80q is not a name; use up to %d bytes of printable text without "/"`, text, maxNameBytes)
	}
	if strings.EqualFold(text, DefaultName) {
		return DefaultName, nil
	}
	return text, nil
}

// DefaultName names the class that takes what no other class matched.
const DefaultName = "default"

const maxNameBytes = 64
