package netdev

import (
	"io/fs"
	"net"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"sluice/tun/internal/tuntest"
)

func TestAnIFBDeviceIsRefused(t *testing.T) {
	_, err := CarriesEthernet(&netlink.Ifb{LinkAttrs: netlink.LinkAttrs{Name: "ifb0", EncapType: "ether"}})
	tuntest.WantRefusal(t, err, fs.ErrInvalid, "--direction ingress")
}

func TestGREToAGroupIsRefused(t *testing.T) {
	for remote, refused := range map[string]bool{"192.0.2.1": false, "233.252.0.1": true} {
		link := &netlink.Gretun{LinkAttrs: netlink.LinkAttrs{EncapType: "gre"}, Remote: net.ParseIP(remote)}
		if _, err := CarriesEthernet(link); (err != nil) != refused {
			t.Errorf("to %s: %v", remote, err)
		}
	}
}

func TestWhatCannotWorkDrawsAWarning(t *testing.T) {
	gre := &netlink.Gretun{LinkAttrs: netlink.LinkAttrs{EncapType: "gre"}}
	card, ppp := &netlink.Device{}, &netlink.Device{LinkAttrs: netlink.LinkAttrs{EncapType: "ppp"}}
	for _, c := range []struct {
		surroundings
		link netlink.Link
		says string
	}{
		{surroundings{ingress: true}, card, ""},
		{surroundings{espOffload: true}, card, ""},
		{surroundings{espOffload: true, ingress: true}, card, "unload esp4_offload"},
		{surroundings{release: "6.12.1"}, ppp, ""},
		{surroundings{release: "5.10.0-8-amd64"}, ppp, "September 2023"},
		{surroundings{release: "5.10.0-8-amd64", ingress: true}, gre, "the outer header"},
		{surroundings{release: "5.14.0", ingress: true}, gre, ""},
	} {
		if got := strings.Join(c.warnings(c.link), "\n"); !strings.Contains(got, c.says) || (got == "") != (c.says == "") {
			t.Errorf("%+v: the warnings are %q, want %q", c.surroundings, got, c.says)
		}
	}
}
