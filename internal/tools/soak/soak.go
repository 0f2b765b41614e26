//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"sync"
	"time"

	"sluice/internal/lab"
)

const (
	flapLength = 300 * time.Millisecond
	// Were a dead daemon to block traffic, a prompt restart would hide it.
	longAbsence = longestOutage * 3 / 2
	patience    = 10 * time.Second
)

// The policies differ in their trees, queues and meters, so that each reload has packets to move.
var policies = []string{`
	[egress]
	rate = "20mbit"
	[ingress]
	rate = "15mbit"
	queue = "fifo"`, `
	[egress]
	pace = "15mbit"
	[[egress.class]]
	name = "datagrams"
	match = [{ proto = "udp" }]
	guarantee = "2mbit"
	rate = "3mbit"
	exceed = "mark"
	[ingress]
	rate = "20mbit"`, `
	[egress]
	rate = "20mbit"
	exceed = "drop"
	[[egress.class]]
	name = "exempt"
	match = [{ dscp = "EF" }]
	exempt = true
	[[ingress.class]]
	name = "streams"
	match = [{ proto = "tcp" }]
	each = "dst"
	rate = "10mbit"`,
}

type soak struct {
	options
	row    *lab.Row
	dir    string
	daemon *lab.Daemon

	usage []lab.Usage // of the first daemon, each second
	downs []interval  // when the link was down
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

	findings := load.finish(s.downs)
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

func (s *soak) policyFile() string { return filepath.Join(s.dir, "policy.toml") }

func (s *soak) writePolicy(i int) error {
	return os.WriteFile(s.policyFile(), []byte(policies[i%len(policies)]), 0o600)
}

func (s *soak) startDaemon() (err error) {
	if s.daemon, err = s.row.Router.StartDaemon(s.binary, "--dev", lab.ToServer, "--config", s.policyFile()); err != nil {
		return err
	}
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
	_, err := s.daemon.Control("reload")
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
	s.usage = append(s.usage, usage)
	return err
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
