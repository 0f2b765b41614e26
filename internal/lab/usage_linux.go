package lab

import (
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Usage is what a process takes from the machine.
type Usage struct {
	CPU                    time.Duration // of all its threads, since it started
	Resident, PeakResident uint64        // in bytes
	Descriptors            int
}

// Usage measures the running process.
func (p *Process) Usage() (Usage, error) {
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		return Usage{}, err
	}
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	descriptors, err := proc.FileDescriptors()
	if err != nil {
		return Usage{}, err
	}
	// The process's CPU clock counts nanoseconds, where /proc counts hundredths of a second.
	const schedulerClock = 2
	var cpu unix.Timespec
	err = unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &cpu)
	return Usage{time.Duration(cpu.Nano()), status.VmRSS, status.VmHWM, len(descriptors)}, err
}
