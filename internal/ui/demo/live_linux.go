package demo

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	"sluice/internal/lab"
)

const dev = "demo0"

var senderAddress, receiverAddress = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

// A liveNetwork is two hosts, joined for each scene by a sluice run --tun of its own.
type liveNetwork struct {
	lab.Lab
	sluice           string
	sender, receiver *lab.Host
}

func newLiveNetwork(sluice string) (*liveNetwork, error) {
	l := &liveNetwork{sluice: sluice}
	var senderErr, receiverErr error
	l.sender, senderErr = l.NewHost("sender")
	l.receiver, receiverErr = l.NewHost("receiver")
	if err := cmp.Or(senderErr, receiverErr); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// play runs traffic through a scene's policy. The traffic is given a port at which its datagrams are recorded.
func (l *liveNetwork) play(s scene, traffic func(to netip.AddrPort) error) (arrived []lab.Datagram, dropped int64, err error) {
	link := []string{"--tun", dev, "--addr", senderAddress.String(), "--peer", receiverAddress.String(), "--netns", l.receiver.Path()}
	daemon, err := l.sender.StartDaemon(l.sluice, append(link, s.args()...)...)
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, daemon.Stop()) }()
	receiver, err := l.receiver.Receive(receiverAddress, 0)
	if err != nil {
		return nil, 0, err
	}
	defer receiver.Close()
	if err := traffic(receiver.Address); err != nil {
		return nil, 0, err
	}
	if arrived = receiver.Drain(100 * time.Millisecond); len(arrived) == 0 {
		return nil, 0, errors.New("no packet crossed the test link")
	}
	status, err := daemon.Status()
	return arrived, status.Egress.Packets.Dropped, err
}

func (l *liveNetwork) stream(ctx context.Context, s scene) (outcome, error) {
	arrived, dropped, err := l.play(s, func(to netip.AddrPort) error {
		_, err := lab.UDP{From: l.sender, To: to, Length: packetLength, Gap: lab.GapAt(rateOffered, packetLength), Duration: streamTime}.Send(ctx)
		return cmp.Or(err, ctx.Err())
	})
	o := outcome{scene: s, length: streamTime, dropped: dropped}
	for _, d := range arrived {
		o.addPacket(d.Arrived.Sub(arrived[0].Sent), d.Length, d.DSCP != 0)
		o.addDelay(d.Sent.Sub(arrived[0].Sent), d.Delay())
	}
	return o, err
}

func (l *liveNetwork) call(ctx context.Context, s scene) (outcome, error) {
	o := outcome{scene: s, length: callTime}
	arrived, dropped, err := l.play(s, func(to netip.AddrPort) error {
		download, err := lab.TCP{From: l.sender, To: l.receiver, Address: receiverAddress}.Start()
		if err != nil {
			return err
		}
		o.unmarked, err = l.receiver.Tap(dev, 0, func() error {
			_, err := lab.UDP{From: l.sender, To: to, Length: callLength, Gap: callGap, Duration: callTime}.Send(ctx)
			return err
		})
		_, corrupt := download.Stop()
		return cmp.Or(err, corrupt, ctx.Err())
	})
	o.dropped = dropped
	for _, d := range arrived {
		o.addDelay(d.Sent.Sub(arrived[0].Sent), d.Delay())
	}
	return o, err
}
