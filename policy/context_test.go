package policy

import (
	"fmt"
	"net/netip"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sluice/internal/packet"
)

func TestAWrongContextItemIsRefusedWithItsLine(t *testing.T) {
	for match, want := range map[string]string{
		`{ user = "no-such-user" }`:           `user: there is no user "no-such-user"`,
		`{ user = 4294967296 }`:               "user: there is no user",
		`{ user = "" }`:                       "is not a user's name",
		`{ mark = "0xf0/0x10" }`:              "bits outside its mask",
		`{ mark = "0x100000000" }`:            "is not a mark",
		`{ ctmark = "1/0" }`:                  "is not a mark",
		`{ mac = 5 }`:                         "is not a MAC address",
		`{ tcp_flags = "syn !akc" }`:          `did you mean "ack"`,
		`{ tcp_flags = "" }`:                  "name is missing",
		`{ cgroup = "system.slice/*" }`:       "is not a cgroup",
		`{ cgroup = "1/2/3/4/5/6/7/8/nine" }`: "levels deep",
	} {
		config, err := Parse("test.toml", []byte(classes(match)))
		if err == nil {
			_, err = config.Resolve(Egress, 1500)
		}
		if err == nil || !strings.HasPrefix(err.Error(), "test.toml:5: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", match, err, want)
		}
	}
}

func TestARecordedUserIsMatchedByNameAndByNumber(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	mine, err := strconv.ParseUint(me.Uid, 10, 32)
	if err != nil {
		t.Fatal(err)
	}
	config, err := Parse("", []byte(classes(fmt.Sprintf(`{ user = %q }`, me.Username), `{ user = "elsewhere" }`, `{ user = 54321 }`)))
	if err != nil {
		t.Fatal(err)
	}
	config.AllowUnknownUsers = true
	p, err := config.Resolve(Egress, 1500)
	if err != nil {
		t.Fatal(err)
	}
	const recorded = packet.Owned | packet.Recorded
	for c, want := range map[packet.Context]string{
		{Flags: packet.Owned, UID: uint32(mine)}:                "c0",
		{Flags: recorded, UID: 54321, User: me.Username}:        "c0",
		{Flags: recorded, UID: uint32(mine), User: "elsewhere"}: "c1",
		{Flags: recorded, UID: 54321, User: "third"}:            "c2",
		{Flags: recorded, UID: uint32(mine)}:                    "default",
		{}:                                                      "default",
	} {
		var traits Traits
		p.AddContext(&traits, &packet.Header{}, nil, packet.IP, &c)
		if got := p.Classes[p.Classify(&traits)].Name; got != want {
			t.Errorf("%+v falls into %s, want %s", c, got, want)
		}
	}
}

func TestTheKernelExemptsNothingByWhatItCannotSee(t *testing.T) {
	for _, c := range []struct {
		nat    bool
		match  string
		exempt bool
	}{
		{false, `{ src = "192.0.2.1" }`, true},
		{true, `{ src = "192.0.2.1" }`, false},
		{true, `{ sport = "!22" }`, false},
		{true, `{ port = 22 }`, true},
		{false, `{ port = 22, mark = "1/1" }`, false},
		{false, `{ user = "!0" }`, false},
		{false, `{ tcp_flags = "syn" }`, false},
	} {
		p := mustResolve(t, fmt.Sprintf("nat = %t\n%sexempt = true", c.nat, classes(c.match)))
		if got := slices.Contains(p.ExemptRules().Classes, 1); got != c.exempt {
			t.Errorf("%+v: the kernel exempts: %t", c, got)
		}
	}
}

func TestOnlyTheInsideEndIsReplaced(t *testing.T) {
	frame := []byte{0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 198, 51, 100, 1, 198, 51, 100, 2, 0, 1, 0, 2, 0, 8, 0, 0}
	var h packet.Header
	h.Parse(frame, packet.IP, 0)
	for leaving, want := range map[bool]string{true: "192.0.2.7 7 198.51.100.2 2", false: "198.51.100.1 1 192.0.2.7 7"} {
		c := packet.Context{Flags: packet.Tracked, Inside: netip.MustParseAddrPort("192.0.2.7:7")}
		packet.SeeInside(&c, leaving)
		var traits Traits
		new(Policy).AddContext(&traits, &h, frame, packet.IP, &c)
		if got := fmt.Sprint(traits.Src, traits.SrcPort, traits.Dst, traits.DstPort); got != want {
			t.Errorf("rules see %s, want %s", got, want)
		}
	}
}
