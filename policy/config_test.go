package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func resolve(text string) (*Policy, error) {
	config, err := Parse("test.toml", []byte(text))
	if err != nil {
		return nil, err
	}
	return config.Resolve(Egress, 1500)
}

func mustResolve(t testing.TB, text string) *Policy {
	t.Helper()
	p, err := resolve(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestDefaultsFollowTheRate(t *testing.T) {
	for keys, want := range map[string][2]int64{
		`rate = "100mbit"`:                                        {62_500, 1_250_000},
		`rate = "64kbit"`:                                         {3000, 15_000},
		`rate = "64kbit", overhead = "ethernet"`:                  {3076, 15_380},
		`rate = "100mbit", exceed = "drop"`:                       {3_125_000, 15_000},
		`rate = "8mbit", exceed = "drop", meter = "leaky-bucket"`: {100_000, 15_000},
		`rate = "8mbit", meter = "srtcm"`:                         {100_000, 15_000},
		`rate = "100mbit", pace = "10mbit"`:                       {62_500, 125_000},
		`rate = "1mbit", exceed = "mark", pace="8mbit"`:           {12_500, 100_000},
		`rate = "10000pps"`:                                       {50, 1000},
		`rate = "10pps"`:                                          {2, 10},
		`rate = "8mbit", burst = "20ms", limit = "1s"`:            {20_000, 1_000_000},
	} {
		root := mustResolve(t, "egress = {"+keys+"}").Classes[0]
		if got := [2]int64{root.Meter.Burst, root.Limit.Count}; got != want {
			t.Errorf("%s: burst and limit are %v, want %v", keys, got, want)
		}
	}
}

func TestFlagsAndFileSayTheSame(t *testing.T) {
	var flags Config
	file := "[egress]\n"
	for key, value := range map[string]string{
		"rate": "1mbit", "burst": "9k", "start": "empty", "dscp": "CS1", "pace": "3mbit", "limit": "50ms", "queue": "fifo",
		"overhead": "docsis", "meter": "trtcm", "excess-rate": "2mbit", "excess-burst": "20k", "colour-aware": "true", "each": "src",
	} {
		if err := flags.Set(Egress, key, value); err != nil {
			t.Fatal(err)
		}
		file += fmt.Sprintf("%s = %q\n", strings.ReplaceAll(key, "-", "_"), value)
	}
	changed := flags
	if err := changed.Set(Egress, "rate", "5bit"); err != nil {
		t.Fatal(err)
	}
	fromFlags, err := flags.Resolve(Egress, 1500)
	if want := mustResolve(t, file).String(); err != nil || fromFlags.String() != want {
		t.Errorf("flags give\n%v%v\nand the file\n%s", fromFlags, err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "[egress]\nrate = \"10mbit\"\nexceed = \"mark\"\npace = \"20mbit\"\n[[egress.class]]\nname = \"v\"\nset_dscp = \"EF\"\nmatch = [{ port = 22 }]\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"case and spaces": strings.NewReplacer("10mbit", " 10 MBit/s", `"mark"`, `"Mark "`, "EF", "ef", "rate", "Rate", "set_dscp", "set-dscp").Replace(clean),
		"a single match":  strings.Replace(clean, "[{ port = 22 }]", `{ port = "22" }`, 1),
		"match as tables": strings.Replace(clean, "match = [{ port = 22 }]", "[[egress.class.match]]\nport = [0x16]", 1),
	} {
		if p, err := resolve(text); err != nil || p.String() != mustResolve(t, clean).String() {
			t.Errorf("%s: %v%v", name, p, err)
		}
	}
}

func TestErrorsGiveFileLineAndKey(t *testing.T) {
	const head = "[egress]\nrate = \"10mbit\"\n"
	const class = head + "[[egress.class]]\nname = \"a\"\n"
	for text, want := range map[string]string{
		head + `brust = 5000`:                       `test.toml:3: unknown key "brust"; did you mean "burst"?`,
		head + `rat = 5000`:                         `did you mean "rate"?`,
		`link = "5g"`:                               "use one of 2g, 3g, 3g-fast",
		"[egress]\neach = 'src'\nquota = '1GB/day'": "quota: needs over_quota",
		"[egres]":                                   `test.toml:1: unknown key "egres"; did you mean "egress"?`,
		`rate = "1mbit"`:                            "test.toml:1: rate: belongs under [egress]",
		head + `dev = "eth0"`:                       "test.toml:3: dev: belongs at the top",
		`offload = "of"`:                            `test.toml:1: offload: "of" is not known; did you mean "off"?`,
		head + `pace = 10mbit`:                      "test.toml:3: not valid TOML",
		head + `RATE = "1mbit"`:                     `test.toml:3: "rate" is set twice, first on line 2`,
		head + "pace =\u00a01":                      "no-break space",
		head + "pace = “1mbit”":                     "curly quotes",
		"```toml\n" + head:                          "remove the lines of backticks",
		head + `each = "ｄｓｔ"`:                       `did you mean "dst"?`,
		head + "pace: 1":                            "key = value",
		class + "[egress.class]":                    "test.toml:5: class: start each with double brackets",
		head + "# a\rb":                             "LF or CRLF",
		head + "[egress]":                           "test.toml:3: not valid TOML",
		head + `pace = 100`:                         `test.toml:3: pace: "100" needs a unit`,
		head + `pace = "50%"`:                       "test.toml:3: pace: \"50%\" has no parent",
		head + `exceed = "dorp"`:                    `did you mean "drop"?`,
		head + `burst = "5 packets"`:                "test.toml:3: burst: 5 packets does not count",
		head + `meter = "trtcm"`:                    "test.toml:3: meter: trtcm needs a second rate",
		head + `excess_burst = 5`:                   "test.toml:3: excess_burst: is for the meters",
		head + `weight = 2`:                         "test.toml:3: weight: belongs in a class",
		head + "[[egress.class]]":                   "test.toml:3: class: needs a name",
		"[egress]":                                  "test.toml:1: nothing limits egress",

		head + "meter = \"trtcm\"\nexcess_rate = \"1mbit\"":                                  "test.toml:4: excess_rate: is trtcm's peak rate",
		head + "meter = \"srtcm\"\nexceed = \"queue\"":                                       "test.toml:4: exceed: srtcm colours packets",
		class + `burst = 5000`:                                                               "test.toml:5: burst: needs a rate",
		class + `priority = 8`:                                                               "test.toml:5: priority:",
		class + "exempt = true\nrate = \"1mbit\"":                                            "test.toml:6: rate: an exempt class",
		class + "[[egress.class]]\nname = \"a\"":                                             "test.toml:6: name: \"a\" is already",
		class + "match = [\n{ port = 1 },\n{ dprot = 2 },\n]":                                `test.toml:7: unknown key "dprot"; did you mean "dport"?`,
		class + `match = [{ src = "192.0.2.300" }]`:                                          "test.toml:5: src: \"192.0.2.300\" is not an address",
		class + `match = [{ port = "90-80" }]`:                                               "runs backwards",
		class + `match = [{ port = [] }]`:                                                    "test.toml:5: port:",
		class + `match = []`:                                                                 "test.toml:5: match: is an empty list",
		class + "rate = \"1mbit\"\nguarantee = \"2mbit\"":                                    "test.toml:6: guarantee: 2 Mbit/s is more than",
		head + "[[egress.class]]\nname = \"\\u001b[2J\"":                                     `test.toml:4: name: "\x1b[2J" is not a name`,
		head + "[[egress" + strings.Repeat(".class", 9) + "]]":                               "nested at most 8 deep",
		head + "limit = " + strings.Repeat("[", 1<<20):                                       "test.toml:3: not valid TOML",
		strings.Repeat("a.", 1<<20) + "a = 1":                                                "test.toml:1: not valid TOML: more than 32 dots",
		head + "[" + strings.Repeat(`"=" . '#'.`, 1<<16) + "a]":                              "test.toml:3: not valid TOML: more than 32 dots",
		head + strings.Repeat("[[egress.class]]\nmach.a.b = 1\n", 1000):                      `unknown table "mach"; did you mean "match"?`,
		head + "pace = '" + strings.Repeat("x", 1<<20) + "'":                                 "xxx ... xxx",
		strings.Repeat("#", maxFileBytes+1):                                                  "over 16 MiB",
		class + "guarantee = \"60%\"\n[[egress.class]]\nname = \"b\"\nguarantee = \"5mbit\"": "test.toml:8: guarantee: the guarantees up to here add up to 11 Mbit/s",
	} {
		if _, err := resolve(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\ngives %v\nwant  %s", text, err, want)
		}
	}
}

func TestDotsInTextsAndCommentsAreNoKey(t *testing.T) {
	for _, text := range []string{`# "DOTS`, `dev = "\"DOTS"`, `dev = '\' # DOTS`, "dev = '''\n'DOTS'''' # DOTS", `dev = """""DOTS"""" # "DOTS`, `dev = "" # DOTS`} {
		if _, err := Parse("", []byte(strings.ReplaceAll(text, "DOTS", strings.Repeat("a.", 100)))); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestTheMostClassesAreAccepted(t *testing.T) {
	for _, c := range []struct{ parents, children, want int }{{maxClasses, 0, maxClasses + 2}, {maxClasses / 2, 1, 3*maxClasses/2 + 2}, {maxClasses + 1, 0, 0}} {
		var text strings.Builder
		text.WriteString("[egress]\nrate = '1mbit'\n")
		for i := range c.parents {
			fmt.Fprintf(&text, "[[egress.class]]\nname = 'c%d'\nmatch.port = %d\n", i, i%65536)
			text.WriteString(strings.Repeat("class = { name = 'udp', match.proto = 17 }\n", c.children))
		}
		if p, err := resolve(text.String()); c.want == 0 && !strings.Contains(fmt.Sprint(err), "more than 65536 classes") || c.want > 0 && (err != nil || len(p.Classes) != c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestLiveChecks(t *testing.T) {
	for keys, want := range map[string]string{
		`rate = "10mbit", limit = 1000`:                      "1000 bytes is less than one full packet",
		`rate = "10mbit", limit = "1 packet"`:                "",
		`rate = "2mbit", pace = "1mbit"`:                     "2 Mbit/s cannot be reached under a pace of 1 Mbit/s",
		`rate = "1mbit", pace = "2mbit"`:                     "",
		`rate = "1mbit", burst = 1214`:                       "use 1500 bytes or more",
		`rate = "1mbit", burst = 1500, overhead = 14`:        "use 1514 bytes or more",
		`rate = "900mbit", burst = "5k"`:                     "needs a burst of 56250",
		`rate = "100mbit", burst = "32k", exceed = "drop"`:   "TCP will stay well under",
		`rate = "100mbit", burst = "32k", exceed = "mark"`:   "",
		`rate = "100mbit", burst = "100ms", exceed = "drop"`: "",
		`rate = "64kbit"`:                                    "",
		`rate = "100mbit", exceed = "drop"`:                  "",
		`rate = "100mbit", exceed = "mark"`:                  "",
		`rate = "64kbit", exceed = "drop"`:                   "",
	} {
		warnings, err := mustResolve(t, "egress = {"+keys+"}").CheckLive()
		if err != nil {
			warnings = append(warnings, err.Error())
		}
		if got := strings.Join(warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: %q, want %q", keys, got, want)
		}
	}
}

func TestNamesAndPercentagesInATree(t *testing.T) {
	p := mustResolve(t, `[egress]
rate = "100mbit"
class = [
  { name = "ann", match = { vlan = 1 }, rate = "50%", class = [{ name = "voice", match = { dscp = "EF" }, guarantee = "10%" }] },
  { name = "bob", match = { vlan = 2 }, class = [{ name = "default", weight = 2 }, { name = "voice", match = { dscp = "EF" } }] },
]`)
	var names []string
	for _, class := range p.Classes {
		if class.Leaf {
			names = append(names, class.Name)
		}
	}
	if want := []string{"ann/voice", "ann", "bob/voice", "bob/default", "default"}; !slices.Equal(names, want) {
		t.Errorf("leaves are %q, want %q", names, want)
	}
	if got := p.Classes[2].Guarantee; got != BitsPerSecond(5e6) {
		t.Errorf("10%% of 50%% of 100 Mbit/s is %v", got)
	}
}

func examples(t testing.TB) (texts []string) {
	paths, err := filepath.Glob("../packaging/examples/*.toml")
	if err != nil || len(paths) == 0 {
		t.Fatal("no examples: ", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, strings.Replace(string(text), `file = "`, `file = "../packaging/examples/`, 1))
	}
	return texts
}

func FuzzParse(f *testing.F) {
	for _, text := range examples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := resolve(text)
		if err != nil {
			if strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Fatalf("the error is not one line of text: %q", err)
			}
			return
		}
		if leaf := p.Classes[p.Classify(&Traits{})]; !leaf.Leaf || leaf.Limit.Count < 1 || strings.Contains(p.String(), "\x1b") {
			t.Fatalf("a packet falls into %+v of\n%q", leaf, p)
		}
	})
}

func TestAnInheritedLimitKeepsItsUnit(t *testing.T) {
	for keys, want := range map[string]Size{
		`rate = "10000pps", limit = 100, class = [{ name = "a", rate = "10mbit" }]`:   {Count: 100, Packets: true},
		`rate = "100mbit", limit = 300000, class = [{ name = "a", rate = "100pps" }]`: {Count: 300000, Packets: false},
		`rate = "100mbit", limit = "1s", class = [{ name = "a", rate = "100pps" }]`:   {Count: 100, Packets: true},
	} {
		if got := mustResolve(t, "egress = {"+keys+"}").Classes[1].Limit; got != want {
			t.Errorf("%s: the class's limit is %v, want %v", keys, got, want)
		}
	}
}

func TestUnusualButSoundSettingsDrawNoWarning(t *testing.T) {
	for _, keys := range []string{
		`pace = "100mbit", class = [{ name = "a", rate = "10mbit", exceed = "mark", guarantee = "20mbit" }]`,
		`pace = "100mbit", rate = "5mbit", each = "src", exceed = "drop", burst = "250ms", class = [{ name = "a", guarantee = "20mbit" }]`,
		`rate = "1mbit", meter = "srtcm", excess_burst = 0`,
		`rate = "1mbit", colour_aware = false`,
		`rate = "1mbit", class = [{ name = "👩\u200d💻" }]`,
		`class = [{ name = "a", match = { proto = "udp" }, rate = "10mbit", exceed = "drop" }]`,
	} {
		p := mustResolve(t, "egress = {"+keys+"}")
		if live, err := p.CheckLive(); err != nil || len(live)+len(p.Warnings) > 0 {
			t.Errorf("%s: %v, %v, %v", keys, err, live, p.Warnings)
		}
	}
}
