package policy

import (
	"slices"

	"sluice/internal/packet"
)

// contextTraits are those that lie outside a packet's IP header and ports.
type contextTraits struct {
	mark, ctmark   optional
	uid, userName  optional // the name as one of the numbers that stand for names
	srcMAC, dstMAC optional
	tcpFlags       optional
	cgroup         string // begins and ends with "/"
}

// ContextKeys returns those of nat, mark, ctmark, user, cgroup, src_mac,
// dst_mac, mac and tcp_flags that the policy uses. The list must not be changed.
func (p *Policy) ContextKeys() []string { return p.contextKeys }

func (r *resolver) uses(key string) {
	if !slices.Contains(r.contextKeys, key) {
		r.contextKeys = append(r.contextKeys, key)
	}
}

func (r *resolver) readNAT(c *Config) {
	if read(r, &section{settings: c.options}, "nat", &r.NAT, parseSwitch); r.NAT {
		r.uses("nat")
	}
}

// AddContext completes a frame's traits for [Policy.Classify]. Package shaper calls it if there are ContextKeys.
func (p *Policy) AddContext(t *Traits, h *packet.Header, frame []byte, framing packet.Framing, c *packet.Context) {
	if c.Has(packet.InsideSrc | packet.InsideDst) {
		src, dst := packet.Endpoints(c, h, frame)
		if t.Src, t.Dst = src.Addr(), dst.Addr(); h.KnowsPorts() {
			t.SrcPort, t.DstPort = int(src.Port()), int(dst.Port())
		}
	}
	t.mark, t.ctmark = optional{int64(c.Mark), true}, optional{int64(c.Ctmark), c.Has(packet.Tracked)}
	t.uid, t.cgroup = optional{int64(c.UID), c.Has(packet.Owned)}, c.Cgroup
	if t.userName = localUserName(t.uid); c.Has(packet.Recorded) {
		t.userName.Value, t.userName.Known = p.userNames[c.User]
	}
	src, dst, ok := packet.MACAddresses(frame, framing)
	t.srcMAC, t.dstMAC = optional{int64(src), ok}, optional{int64(dst), ok}
	flags, ok := h.TCPFlags(frame)
	t.tcpFlags = optional{int64(flags), ok}
}
