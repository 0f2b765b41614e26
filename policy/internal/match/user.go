package match

import (
	"fmt"
	"math"
	"os/user"
	"strconv"
	"strings"

	"sluice/policy/internal/document"
)

// A rule names a user by number or by name, and in another host's capture the
// two need not pair as they do here. So each is a field, and names have numbers beyond every uid.
const (
	firstLocalName   int64 = 1 << 32 // plus this host's uid for it
	firstUnknownName int64 = 2 << 32
)

var (
	uidKind    = numberKind{most: math.MaxUint32}
	userKind   = numberKind{most: firstUnknownName + math.MaxUint32, hint: `a user's name, a number, or a range such as "1000-1999"`}
	userSyntax = &syntax{list: userKind.syntax().list, one: parseUser, bits: userKind.syntax().bits}
)

// parseUser returns the uid of a name or a number.
func parseUser(word string) (traitValue, error) {
	if value, err := uidKind.parseValue(word); err == nil {
		return value, nil
	}
	found, err := user.Lookup(word)
	if err != nil {
		return traitValue{}, fmt.Errorf("there is no user %q in /etc/passwd; give a name from there, or the number that `id -u` prints", word)
	}
	return uidKind.parseValue(found.Uid)
}

// prepareUsers replaces each name by the number that stands for it.
func prepareUsers(c *Compiler, f *field, s document.Setting) (*field, document.Setting, error) {
	numbers := document.Setting{Key: s.Key, At: s.At}
	for item := range strings.SplitSeq(s.Text(), ",") {
		name, negated := strings.CutPrefix(strings.TrimSpace(item), "!")
		name = strings.TrimSpace(name)
		if _, err := uidKind.parse(name); err != nil && name != "" {
			number, err := c.numberOfUser(name)
			if err != nil {
				return f, s, s.Errorf("%w", err)
			}
			if item = strconv.FormatInt(number, 10); negated {
				item = "!" + item
			}
		}
		numbers.Items = append(numbers.Items, item)
	}
	return f, numbers, nil
}

func (c *Compiler) numberOfUser(name string) (int64, error) {
	if number, ok := c.userNames[name]; ok {
		return number, nil
	}
	number := firstUnknownName + int64(len(c.userNames))
	if uid, err := parseUser(name); err == nil {
		number = firstLocalName + uid.number
	} else if !c.AllowUnknownUsers {
		return 0, err
	}
	c.userNames[name] = number
	return number, nil
}
