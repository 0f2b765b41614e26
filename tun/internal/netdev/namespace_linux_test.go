package netdev

import (
	"net"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"sluice/internal/lab/labtest"
	"sluice/tun/internal/setup"
)

func TestNothingIsMissedAfterAnnouncementsOverflow(t *testing.T) {
	t.Parallel()
	a := labtest.Must(labtest.Lab(t).NewHost("a"))(t)
	addVeth := func(name string, index int) {
		labtest.Check(t, a.Netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: name, Index: index, Flags: net.FlagUp}, PeerName: name + "-peer"}))
	}
	addVeth("eth0", 50)
	announced, ended := make(chan int), make(chan struct{})
	var undo setup.Undo
	t.Cleanup(func() { close(ended); labtest.Check(t, undo.Run()) })
	labtest.Check(t, a.Do(func() error {
		return subscribe(func(index int) {
			select {
			case announced <- index:
				announced <- index // the test has the reader wait between the two
			case <-ended:
			}
		}, &undo)
	}))
	await := func(want int) (resume func()) {
		t.Helper()
		for timeout := time.After(10 * time.Second); ; <-announced {
			select {
			case index := <-announced:
				if index == want {
					return func() { <-announced }
				}
			case <-timeout:
				t.Fatalf("%d is never announced", want)
			}
		}
	}
	link := labtest.Must(a.Netlink.LinkByName("eth0"))(t)
	// The reader must wait throughout, or it could meet the overflow early and leave room for a second.
	labtest.Check(t, a.Netlink.LinkSetMTU(link, 1401))
	resume := await(link.Attrs().Index)
	for i := range 5000 {
		labtest.Check(t, a.Netlink.LinkSetMTU(link, 1400+i%2))
	}
	resume()
	resume = await(EveryLink)
	addVeth("late0", 77)
	resume()
	await(77)()
}
