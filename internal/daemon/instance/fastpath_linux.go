package instance

import (
	"sluice/internal/daemon/device"
	"sluice/internal/fastpath"
	"sluice/queue"
	"sluice/shaper"
)

// chooseFastPath opens the fast path, unless a capture must see every packet.
func (l *loop) chooseFastPath() {
	if l.fastPath == nil || l.engine == nil || len(l.captures) > 0 {
		l.port.Use(nil)
		l.useTable(nil)
		return
	}
	// A flow that is exempt only now must not overtake its own packets, in the engine or in the device.
	l.sendDue(l.now())
	if !l.behind {
		l.worker.drain()
	}
	if l.useTable(l.fastPath.Table()); !l.behind {
		l.port.Use(l.fastPath)
	}
}

func (l *loop) useTable(table *fastpath.Table) {
	l.watchFlows(false)
	if l.table = table; table != nil {
		table.SetOrigin(l.started)
	}
	if l.engine != nil {
		l.engine.UseFastPath(table)
	}
	l.watchFlows(l.window.busiest != nil)
}

// countFastPath adds what has stayed in the kernel to the engine's counters.
// The former path may have counted a last few packets as it was replaced.
func (l *loop) countFastPath() {
	for _, path := range [...]device.FastPath{l.formerFastPath, l.fastPath} {
		if path != nil {
			path.Collect(l.countPassed)
		}
	}
	l.formerFastPath = nil
}

func (l *loop) countPassed(id shaper.ClassID, load queue.Load) {
	l.news.post()
	plan := l.engine.Plan()
	index := max(plan.Index(id), 0) // a class that is gone counts for the direction
	l.engine.CountSent(index, load)
	l.fastPathPackets += uint64(load.Packets)
	l.window.addDelay(plan.ID(index), 0, uint64(load.Packets))
}

// watchedFlow says whose bytes the kernel counts at one place of its table.
type watchedFlow struct {
	key uint64
	flow
}

// watchFlows gives the window what the kernel has counted of each flow, and says whether it is to go on counting.
func (l *loop) watchFlows(on bool) {
	for index := range l.watched {
		l.countFlow(index)
	}
	if l.table == nil || on == (l.watched != nil) {
		return
	}
	l.watched, l.named = nil, nil
	if l.table.CountFlows(on); on {
		// One packet of each flow must come by, to say whose it is.
		l.table.Forget()
		l.watched, l.named = make([]int32, l.table.Flows()), make([]watchedFlow, 1)
	}
}

// nameFlow is for each packet that leaves the engine while flows are watched.
func (l *loop) nameFlow(p *shaper.Packet) {
	key := p.Context.Ticket.Key
	if index := l.table.Find(key); key != 0 && index >= 0 {
		if l.named[l.watched[index]].key != key {
			l.countFlow(index)
		}
		if l.watched[index] == 0 {
			l.watched[index], l.named = int32(len(l.named)), append(l.named, watchedFlow{})
		}
		l.named[l.watched[index]] = watchedFlow{key, flowOf(p)}
	}
}

func (l *loop) countFlow(index int) {
	if bytes := l.table.TakeFlowBytes(index); bytes != 0 && l.window.busiest != nil {
		l.window.busiest.add(l.named[l.watched[index]].flow, int(bytes))
	}
}
