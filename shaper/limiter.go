package shaper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sluice/internal/nudge"
	"sluice/policy"
	"sluice/shaper/internal/meter"
)

// Limiter applies a meter to requests. Each request costs one token, or n.
//
// Use Allow to refuse what is over the limit, Wait to delay it, and Judge to
// tell the colours of a three-colour meter apart. Waiters go first, in the
// order that they came. A Limiter is safe for concurrent use.
type Limiter struct {
	asked   policy.Meter
	started time.Time
	turn    chan struct{} // held by the waiter at the head of the line
	moved   chan struct{} // tells that waiter of a new rate

	mu      sync.Mutex
	meter   meter.Meter
	level   meter.Level
	spare   meter.Log
	waiters int
	wanted  int64 // by the waiters together

	// Since the last CollectUsage.
	taken    int64
	heldBack bool
}

// NewLimiter returns a limiter whose time starts now. The meter's Rate counts
// tokens: policy.Rate{Count: 10, Per: time.Minute} is ten in a minute.
func NewLimiter(m policy.Meter) (*Limiter, error) {
	switch {
	case m.Kind > policy.RFC4115:
		return nil, errors.New("limiter: no such kind of meter")
	case m.Rate.Count < 1 || m.Rate.Per < 1 || m.Burst < 1:
		return nil, errors.New("limiter: Rate.Count, Rate.Per and Burst must be above zero")
	case m.Kind == policy.SrTCM && m.ExcessBurst == 0: // RFC 2697 allows it, for no yellow
	case m.Kind.ThreeColour() && m.ExcessBurst < 1:
		return nil, fmt.Errorf("limiter: %v needs an ExcessBurst above zero", m.Kind)
	case m.Kind.ThreeColour() && m.Kind != policy.SrTCM && (m.ExcessRate.Count < 1 || m.ExcessRate.Per < 1):
		return nil, fmt.Errorf("limiter: %v needs an ExcessRate above zero", m.Kind)
	}
	l := &Limiter{asked: m, meter: meter.New(m), started: time.Now(), turn: make(chan struct{}, 1), moved: make(chan struct{}, 1)}
	l.meter.Start(&l.level, 0, &l.spare)
	return l, nil
}

// Allow takes one token if there is one, and reports whether there was.
func (l *Limiter) Allow() bool { return l.AllowN(1) }

// AllowN takes n tokens if there are that many, and reports whether there were. Yellow counts as allowed.
func (l *Limiter) AllowN(n int) bool { return l.Judge(n) != policy.Red }

// Judge returns the colour of a request that costs n tokens, and takes them unless it is red.
func (l *Limiter) Judge(n int) policy.Colour { return l.JudgeAt(time.Since(l.started), n) }

// JudgeAt is Judge at a time of the caller's choosing, counted from NewLimiter, for simulations.
func (l *Limiter) JudgeAt(elapsed time.Duration, n int) policy.Colour {
	colour := policy.Red
	l.mu.Lock()
	if l.waiters == 0 && n >= 0 {
		l.meter.Refill(&l.level, elapsed, &l.spare)
		colour = l.meter.Judge(&l.level, int64(n), policy.Green)
		l.meter.Pay(&l.level, int64(n), colour, &l.spare)
	}
	if colour == policy.Red {
		l.heldBack = true
	} else {
		l.taken += int64(n)
	}
	l.mu.Unlock()
	return colour
}

// Wait blocks until it has taken one token.
func (l *Limiter) Wait(ctx context.Context) error { return l.WaitN(ctx, 1) }

// WaitN blocks until it has taken n tokens. If ctx ends first, it takes none
// and returns ctx's error. If the tokens, after those of earlier waiters, cannot come
// before ctx's deadline, it returns [context.DeadlineExceeded] at once. It also fails at
// once if n is more than the burst, or if the meter has three colours, which judge on arrival.
func (l *Limiter) WaitN(ctx context.Context, n int) error {
	arrival := time.Since(l.started)
	switch burst := l.asked.Burst; {
	case l.asked.Kind.ThreeColour():
		return fmt.Errorf("limiter: %v cannot make requests wait; use Allow or Judge", l.asked.Kind)
	case n < 0 || int64(n) > burst:
		return fmt.Errorf("limiter: a burst of %d never holds %d tokens", burst, n)
	case ctx.Err() != nil:
		return ctx.Err()
	case l.JudgeAt(arrival, n) == policy.Green:
		return nil
	}

	deadline := Never
	if at, ok := ctx.Deadline(); ok {
		deadline = at.Sub(l.started)
	}
	if !l.join(arrival, deadline, n) {
		return context.DeadlineExceeded
	}
	taken := false
	defer func() {
		if !taken {
			l.leave(n)
		}
	}()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var due time.Duration
	for due, taken = l.take(arrival, n); !taken; due, taken = l.take(due, n) {
		if due > deadline {
			return context.DeadlineExceeded
		}
		select {
		case <-time.After(due - time.Since(l.started)):
		case <-l.moved:
			due = min(due, time.Since(l.started))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// join adds a waiter, unless it would only hold up the others until its deadline.
func (l *Limiter) join(now, deadline time.Duration, n int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if deadline != Never {
		// The head of the line may yet take its tokens as of a moment ago.
		l.meter.Refill(&l.level, now-maxCatchUp, &l.spare)
		if l.meter.Earliest(&l.level, l.wanted+int64(n)) > deadline {
			return false
		}
	}
	l.waiters, l.wanted = l.waiters+1, l.wanted+int64(n)
	return true
}

func (l *Limiter) leave(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters, l.wanted = l.waiters-1, l.wanted-int64(n)
}

// take pays for a waiter as of the time it was due, so that a late timer loses no rate, or says when to try again.
func (l *Limiter) take(due time.Duration, n int) (retry time.Duration, taken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.meter.Refill(&l.level, max(due, time.Since(l.started)-maxCatchUp), &l.spare)
	if retry = l.meter.ReadyAt(&l.level, int64(n)); retry > l.level.At {
		return retry, false
	}
	l.meter.Pay(&l.level, int64(n), policy.Green, &l.spare)
	l.waiters, l.wanted, l.taken = l.waiters-1, l.wanted-int64(n), l.taken+int64(n)
	return 0, true
}

// SetRate changes the rate from now on, for those who wait too. The burst and the
// tokens stay as they are. It fails for a meter with three colours.
func (l *Limiter) SetRate(rate policy.Rate) error {
	switch {
	case l.asked.Kind.ThreeColour():
		return fmt.Errorf("limiter: the rate of %v cannot change; use a meter with one bucket", l.asked.Kind)
	case rate.Count < 1 || rate.Per < 1:
		return errors.New("limiter: Rate.Count and Rate.Per must be above zero")
	}
	asked := l.asked
	asked.Rate = rate
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.meter
	if l.meter = meter.New(asked); l.meter != before {
		l.meter.Adopt(&l.level, &before, time.Since(l.started), &l.spare)
		nudge.Send(l.moved)
	}
	return nil
}

// CollectUsage returns the tokens taken since the last call, and whether a request
// was refused or has waited in that time. [sluice/shaper/budget] shares a rate by these.
func (l *Limiter) CollectUsage() (taken int64, heldBack bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken, heldBack = l.taken, l.heldBack
	l.taken, l.heldBack = 0, l.waiters > 0
	return taken, heldBack
}
