package exec

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"
)

// Job control needs no relay: the command shares the launcher's process group, which stops and continues as one.
var relayedSignals = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGWINCH}

const (
	// A signal to the group reaches the shaper both directly and through the launcher. Either may come first.
	directLag  = 50 * time.Millisecond
	relayedLag = 2 * time.Second
)

// notifyUnlessIgnored lets a child inherit what nohup or a shell's & has set.
func notifyUnlessIgnored(signals chan<- os.Signal) {
	for _, each := range relayedSignals {
		if !signal.Ignored(each) {
			signal.Notify(signals, each)
		}
	}
}

// request is a signal that the launcher got, or SIGKILL when it has died.
type request struct {
	signal  unix.Signal
	toGroup bool // the whole process group got it, as for Ctrl-C
	at      time.Time
}

func (r request) isLauncherDeath() bool { return r.signal == unix.SIGKILL }

// interrupts reports whether the sender wants us to end.
func (r request) interrupts() bool {
	switch r.signal {
	case unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGKILL:
		return true
	}
	return false
}

// requests follows the launcher. The signals that this process gets itself only tell which were to the group.
func (l launcher) requests(direct <-chan os.Signal) <-chan request {
	relayed, requests := make(chan unix.Signal), make(chan request)
	go func() {
		for number := make([]byte, 1); ; relayed <- unix.Signal(number[0]) {
			if _, err := l.pipe.Read(number); err != nil {
				relayed <- unix.SIGKILL
				return
			}
		}
	}()
	go func() {
		for seen := (directSignals{direct, map[os.Signal]time.Time{}}); ; {
			select {
			case each := <-direct:
				seen.at[each] = time.Now()
			case each := <-relayed:
				// pkill -f sends SIGTERM to both of us and not to the command, which had better get two than none.
				requests <- request{signal: each, at: time.Now(), toGroup: each != unix.SIGTERM && each != unix.SIGKILL && seen.saw(each)}
			}
		}
	}()
	return requests
}

// directSignals remembers the signals that came directly.
type directSignals struct {
	direct <-chan os.Signal
	at     map[os.Signal]time.Time
}

func (d directSignals) saw(wanted os.Signal) bool {
	defer delete(d.at, wanted)
	for late := time.After(directLag); time.Since(d.at[wanted]) > relayedLag; {
		select {
		case each := <-d.direct:
			d.at[each] = time.Now()
		case <-late:
			return false
		}
	}
	return true
}
