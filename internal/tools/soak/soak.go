//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"sluice/internal/lab"
)

const (
	flapLength = 300 * time.Millisecond
	// Were a dead daemon to block traffic, a prompt restart would hide it.
	longAbsence = longestOutage * 3 / 2
	patience    = 10 * time.Second

	daemonName = "soak"
	// So many idle interfaces are shaped too, and each second the oldest is replaced.
	guests, guestPrefix = 20, "guest"
)

type soak struct {
	options
	row    *lab.Row
	dir    string
	daemon *lab.Daemon

	usage []lab.Usage // of the first daemon, each second
	downs []interval  // when the link was down

	replaced        int // guests
	fastPathPackets int64
	setBy           map[string]bool // what was seen to set a rate
}

func (s *soak) run(ctx context.Context) ([]finding, error) {
	// After a flap the kernel may wait a second to repeat an ARP request, which would pass for our outage.
	for host, dev := range map[*lab.Host]string{s.row.Router: lab.ToServer, s.row.Server: lab.Eth} {
		if err := host.Sysctl("net/ipv4/neigh/"+dev+"/retrans_time_ms", "100"); err != nil {
			return nil, err
		}
	}
	before, err := s.row.Router.Snapshot()
	if err != nil {
		return nil, err
	}
	if _, err := s.row.Client.Start("valkey-server", "--bind", lab.Client4.String(), "--protected-mode", "no", "--save", "", "--dir", s.dir); err != nil {
		return nil, err
	}
	for i := range guests {
		if err := s.addGuest(i); err != nil {
			return nil, err
		}
	}
	load, err := startTraffic(ctx, s.row)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.writePolicy(0), s.startDaemon()); err != nil {
		return nil, err
	}

	log.Printf("%d reloads and %d flaps", s.reloads, s.flaps)
	if err := s.reloadAndFlap(ctx, s.duration*2/3); err != nil {
		return nil, err
	}
	log.Printf("%d kills", s.kills)
	if err := spread(ctx, s.kills, s.duration/3, s.kill); err != nil {
		return nil, err
	}
	if err := s.daemon.Stop(); err != nil {
		return nil, err
	}

	findings := append(load.finish(s.downs), judgeCoverage(s.fastPathPackets, s.setBy))
	for i := range guests {
		if err := s.row.Router.DeleteLink(guest(s.replaced + i)); err != nil {
			return nil, err
		}
	}
	after, err := s.row.Router.Snapshot()
	return append(findings, judgeMemory(s.usage), judgeDescriptors(s.usage), judgeHost(before, after)), err
}

// reloadAndFlap keeps one daemon throughout, since only one that lives long can show a leak.
func (s *soak) reloadAndFlap(ctx context.Context, duration time.Duration) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var running sync.WaitGroup
	repeat := func(count int, do func(int) error) {
		running.Go(func() {
			if err := spread(ctx, count, duration, do); err != nil {
				fail(err)
			}
		})
	}
	repeat(s.reloads, s.reload)
	repeat(s.flaps, s.flap)
	repeat(int(duration/time.Second), s.measure)
	repeat(int(duration/time.Second), s.replaceGuest)
	running.Wait()
	return context.Cause(ctx)
}

// spread does something count times, evenly over a duration.
func spread(ctx context.Context, count int, duration time.Duration, do func(i int) error) error {
	began := time.Now()
	for i := range count {
		if err := lab.Sleep(ctx, time.Until(began.Add(duration/time.Duration(count)*time.Duration(i)))); err != nil {
			return err
		}
		if err := do(i); err != nil {
			return err
		}
	}
	return lab.Sleep(ctx, time.Until(began.Add(duration)))
}

func (s *soak) startDaemon() (err error) {
	if s.daemon, err = s.row.Router.StartDaemon(s.binary, "--name", daemonName, "--config", s.policyFile()); err != nil {
		return err
	}
	s.daemon.Dev = lab.ToServer
	return s.awaitShaping()
}

// awaitShaping keeps the soak honest: traffic that avoids the daemon would pass every other check.
func (s *soak) awaitShaping() error {
	before, err := s.daemon.Status()
	shaped := func() bool {
		var now lab.Status
		now, err = s.daemon.Status()
		return err != nil || now.Egress.Bytes.Sent > before.Egress.Bytes.Sent && now.Ingress.Bytes.Sent > before.Ingress.Bytes.Sent
	}
	if err == nil && !lab.Eventually(patience, shaped) {
		return fmt.Errorf("nothing was shaped for %v:\n%s", patience, s.daemon.Log())
	}
	return err
}

func (s *soak) reload(i int) error {
	if err := s.writePolicy(i + 1); err != nil {
		return err
	}
	_, err := s.row.Router.Run(s.binary, "reload", "--force", "--dev", daemonName)
	return err
}

// flap takes down each end in turn: the far one is a pulled cable.
func (s *soak) flap(i int) error {
	host, dev := s.row.Router, lab.ToServer
	if i%2 == 1 {
		host, dev = s.row.Server, lab.Eth
	}
	began := time.Now()
	if err := host.SetUp(dev, false); err != nil {
		return err
	}
	time.Sleep(flapLength)
	// A link that was set down has lost its addresses of IPv6 and its routes.
	err := errors.Join(host.SetUp(dev, true), s.row.Server.AddAddresses(lab.Eth, lab.Server6.String()+"/64"),
		s.row.Server.RouteVia(lab.ServerGateway4, lab.ServerGateway6))
	if err != nil {
		return err
	}
	s.downs = append(s.downs, interval{began, time.Now()})
	return s.awaitShaping()
}

func (s *soak) measure(int) error {
	usage, err := s.daemon.Usage()
	if err != nil {
		return err
	}
	s.usage = append(s.usage, usage)
	status, err := s.daemon.Status()
	if err != nil {
		return err
	}
	var reported struct {
		Egress, Ingress struct {
			FastPathPackets int64  `json:"fast_path_packets"`
			RateSetBy       string `json:"rate_set_by"`
		}
	}
	err = json.Unmarshal(status.JSON, &reported)
	s.fastPathPackets = max(s.fastPathPackets, reported.Egress.FastPathPackets+reported.Ingress.FastPathPackets)
	s.setBy[reported.Egress.RateSetBy], s.setBy[reported.Ingress.RateSetBy] = true, true
	return err
}

func guest(i int) string { return fmt.Sprint(guestPrefix, i) }

func (s *soak) addGuest(i int) error {
	return lab.Connect(lab.End{Host: s.row.Router, Dev: guest(i)}, lab.End{Host: s.row.Client, Dev: guest(i)})
}

// replaceGuest first sees that the daemon has taken up the guest, so that forgetting it is tried.
func (s *soak) replaceGuest(int) error {
	if _, err := s.row.Router.Run(s.binary, "status", "--dev", guest(s.replaced)); err != nil {
		return err
	}
	s.replaced++
	return errors.Join(s.row.Router.DeleteLink(guest(s.replaced-1)), s.addGuest(s.replaced+guests-1))
}

func (s *soak) kill(i int) error {
	if s.daemon.Exited() {
		return errors.Join(errors.New("the daemon ended by itself"), s.daemon.Wait())
	}
	s.daemon.Kill()
	if i%2 == 0 {
		time.Sleep(longAbsence)
	}
	if err := s.writePolicy(i); err != nil {
		return err
	}
	return s.startDaemon()
}
