package policy

import (
	"fmt"
	"strings"
	"testing"
)

func classes(matches ...string) string {
	text := []byte("[egress]\nrate = \"1mbit\"\n")
	for i, match := range matches {
		text = fmt.Appendf(text, "[[egress.class]]\nname = \"c%d\"\nmatch = [%s]\n", i, match)
	}
	return string(text)
}

func TestMatching(t *testing.T) {
	for _, c := range []struct{ match, yes, no string }{
		{`{ proto = "tcp" }`, "proto=tcp", "proto=udp; proto=icmp"},
		{`{ proto = "icmp" }`, "proto=1; proto=58", "proto=tcp"},
		{`{ proto = ["!tcp", "!udp"] }`, "proto=gre", "proto=tcp; proto=udp"},
		{`{ proto = "udp", dport = "5060-5061" }`, "proto=udp dport=5060; proto=udp dport=5061", "proto=udp dport=5062; dport=5060; proto=udp sport=5060; proto=udp"},
		{`{ port = 22 }, { dscp = "EF" }`, "sport=22; dport=22; dscp=46", "dport=23"},
		{`{ port = "!22" }`, "sport=1 dport=2; proto=icmp", "sport=22 dport=2; sport=1 dport=22"},
		{`{ dport = ["1-1023", "!80, !443"] }`, "dport=79; dport=81", "dport=80; dport=443; dport=1024"},
		{`{ src = ["192.0.2.128/25", "2001:db8:1::/48"] }`, "src=192.0.2.200; src=2001:db8:1::9", "src=192.0.2.1; dst=192.0.2.200; src=2001:db8:2::9"},
		{`{ dst = "192.0.2.10 - 192.0.2.20" }`, "dst=192.0.2.10; dst=192.0.2.20", "dst=192.0.2.9; dst=192.0.2.21"},
		{`{ dst = "!192.0.2.0/24" }`, "dst=198.51.100.1; dst=2001:db8::1", "dst=192.0.2.1"},
		{`{ host = ["192.0.2.0/24", "!192.0.2.1"] }`, "src=192.0.2.2 dst=203.0.113.1; src=203.0.113.1 dst=192.0.2.2", "src=192.0.2.2 dst=192.0.2.1"},
		{`{ dscp = "AF11-AF13", vlan = "!7" }`, "dscp=AF12; dscp=AF11 vlan=8", "dscp=AF12 vlan=7; dscp=CS2"},
		{`{ length = "0-128" }`, "length=128", "length=129"},
		{`{ mark = 16 }, { mark = "0x20-0x22" }`, "mark=0x10; mark=33", "mark=17; ctmark=16; proto=tcp"},
		{`{ mark = ["0x10/0xf0", "0x20/0xf0"] }`, "mark=0x1f; mark=0xff20", "mark=0x30; mark=1"},
		{`{ mark = ["1/1", "!0x10/0xf0", 2] }`, "mark=3; mark=2", "mark=0x11; mark=4"},
		{`{ ctmark = "!0x10/0x10" }`, "ctmark=1; proto=udp", "ctmark=0x11"},
		{`{ ctmark = "0/0xff" }`, "ctmark=0x100", "ctmark=1; mark=0"},
		{`{ user = ["0-999", "!5"] }`, "user=0; user=999", "user=5; user=1000; proto=tcp"},
		{`{ cgroup = ["a/b", "!/a/b/c/"] }`, "cgroup=a/b; cgroup=/a/b/cc", "cgroup=a; cgroup=a/bb; cgroup=a/b/c/d; user=0"},
		{`{ cgroup = "/sys/fs/cgroup/a" }, { cgroup = "0::/b" }`, "cgroup=a; cgroup=b/c", "cgroup=/"},
		{`{ cgroup = "/" }`, "cgroup=/; cgroup=a", "proto=tcp"},
		{`{ mac = "00-00-5E-00-53-01" }`, "src_mac=00:00:5e:00:53:01; dst_mac=0000.5e00.5301", "src_mac=00:00:5e:00:53:02; proto=tcp"},
		{`{ src_mac = "00:00:5e:00:00:00/24" }`, "src_mac=00:00:5e:ff:00:01", "dst_mac=00:00:5e:00:53:01; src_mac=00:00:5f:00:00:00"},
		{`{ tcp_flags = "!ack SYN" }`, "tcp_flags=syn; tcp_flags=syn,ece,cwr dport=1", "tcp_flags=syn ack; tcp_flags=fin; proto=udp"},
		{`{ tcp_flags = ["fin", "rst", "!psh"] }`, "tcp_flags=fin+ack; tcp_flags=rst", "tcp_flags=fin,psh; tcp_flags=ack"},
	} {
		p := mustResolve(t, classes(c.match))
		for want, packets := range map[string]string{"c0": c.yes, "default": c.no} {
			for described := range strings.SplitSeq(packets, ";") {
				traits, err := ParseTraits(described)
				if got := p.Classes[p.Classify(&traits)].Name; err != nil || got != want {
					t.Errorf("%s: %q falls into %s (%v), want %s", c.match, described, got, err, want)
				}
			}
		}
	}
}

func TestWarnsOfAClassThatCanNeverMatch(t *testing.T) {
	nested := classes(`{ proto = "tcp" }`) + "[[egress.class.class]]\nname = \"below\"\nmatch = { proto = \"udp\" }"
	for text, want := range map[string]string{
		classes(`{ proto = "tcp" }`, `{ proto = "tcp", port = 22 }`):          `test.toml:6: class "c1" can never match: "c0" on line 3 takes`,
		classes(`{ host = "192.0.2.0/24" }`, `{ src = "192.0.2.64/26" }`):     `class "c1" can never match`,
		classes(`{ port = "1-1023" }`, `{ dport = 80 }, { sport = 443 }`):     `class "c1" can never match`,
		classes(`{ proto = "icmp", port = 1 }`):                               "no packet can meet",
		classes(`{ src = "192.0.2.1", dst = "2001:db8::1" }`):                 "no packet can meet",
		classes(`{ mark = "0x20/0xf0" }`, `{ mark = "0x20/0xf0", vlan = 1 }`): `class "c1" can never match`,
		classes(`{ cgroup = "a" }`, `{ cgroup = "a/b" }`):                     `class "c1" can never match`,
		classes(`{ proto = "udp", tcp_flags = "syn" }`):                       "no packet can meet",
		nested: `contradict those of "c0"`,
		classes(`{ proto = "tcp", port = 22 }`, `{ proto = "tcp" }`):       "",
		classes(`{ port = "1-1023" }`, `{ dport = 80 }, { sport = 8080 }`): "",
	} {
		if got := strings.Join(mustResolve(t, text).Warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s\nwarns %q, want %q", text, got, want)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, count := range []int{1000, 10_000, 60_000} {
		matches := make([]string, count)
		for i := range matches {
			matches[i] = fmt.Sprintf(`{ src = "2001:db8:%x::/48" }`, i)
		}
		text := classes(matches...)
		b.Run(fmt.Sprint(count, " classes"), func(b *testing.B) {
			for b.Loop() {
				mustResolve(b, text)
			}
		})
	}
}

func crowd(count int, match func(int) string) string {
	matches := make([]string, count)
	for i := range matches {
		matches[i] = match(i)
	}
	return classes(matches...)
}
