package policy

import (
	"fmt"
	"math"
	"os/user"
	"strconv"
	"strings"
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

func localUserName(uid optional) optional { return optional{firstLocalName + uid.Value, uid.Known} }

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
func prepareUsers(r *resolver, f *field, s setting) (*field, setting) {
	numbers := setting{key: s.key, at: s.at}
	for item := range strings.SplitSeq(s.text(), ",") {
		name, negated := strings.CutPrefix(strings.TrimSpace(item), "!")
		name = strings.TrimSpace(name)
		if _, err := uidKind.parse(name); err != nil && name != "" {
			if item = strconv.FormatInt(r.numberOfUser(name, s), 10); negated {
				item = "!" + item
			}
		}
		numbers.items = append(numbers.items, item)
	}
	return f, numbers
}

func (r *resolver) numberOfUser(name string, s setting) int64 {
	if number, ok := r.userNames[name]; ok || r.err != nil {
		return number
	}
	number := firstUnknownName + int64(len(r.userNames))
	if uid, err := parseUser(name); err == nil {
		number = firstLocalName + uid.number
	} else if !r.allowUnknownUsers {
		r.fail(s.errorf("%w", err))
	}
	r.userNames[name] = number
	return number
}
