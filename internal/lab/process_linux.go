package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is a program running in a host. It is killed when the lab closes or its parent dies.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
	err            error
}

// Start starts a program in the host.
func (h *Host) Start(program string, args ...string) (*Process, error) {
	return h.StartCommand(exec.Command(program, args...))
}

// StartCommand starts a prepared command in the host, recording the outputs that it leaves unset.
func (h *Host) StartCommand(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	runtimeDir, err := h.lab.RuntimeDir()
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Environ(), "SLUICE_RUNTIME_DIR="+runtimeDir, "LC_ALL=C")
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	cmd.SysProcAttr.Setpgid = true // Ctrl-C is for the lab's owner to act on.
	cmd.WaitDelay = time.Second

	started := make(chan error)
	h.resident <- func() { started <- cmd.Start() }
	if err := <-started; err != nil {
		return nil, fmt.Errorf("in %s: %w", h.Name, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	h.lab.onClose(p.Kill)
	return p, nil
}

// Run runs a program in the host to its end and returns its standard output.
func (h *Host) Run(program string, args ...string) (string, error) {
	p, err := h.Start(program, args...)
	if err != nil {
		return "", err
	}
	err = p.Wait()
	return p.Output(), err
}

// RuntimeDir is the temporary folder in which the lab's daemons keep their control sockets.
func (l *Lab) RuntimeDir() (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.runtimeDir == "" {
		dir, err := os.MkdirTemp("", "sluice-lab-")
		if err != nil {
			return "", err
		}
		l.runtimeDir = dir
		l.undo = append(l.undo, func() { _ = os.RemoveAll(dir) })
	}
	return l.runtimeDir, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Output is what the process has written to standard output so far.
func (p *Process) Output() string { return p.stdout.String() }

// Log is what the process has written to standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end. A failure wraps an *exec.ExitError and quotes the log.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return fmt.Errorf("%v: %w: %s", p.cmd, p.err, strings.TrimSpace(p.Log()))
	}
	return nil
}

// ExitCode waits for the process to end and returns its status, or -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and waits for a clean exit.
func (p *Process) Stop() error {
	_ = p.Signal(syscall.SIGTERM) // If it has already ended, Wait says how.
	if !Eventually(patience, p.Exited) {
		p.Kill()
		return fmt.Errorf("%v was still running %v after SIGTERM", p.cmd, patience)
	}
	return p.Wait()
}

// Kill sends SIGKILL and waits for the process to go.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.done
}

// Await waits until the process has written a text to either output.
func (p *Process) Await(text string) error {
	written := func() bool { return strings.Contains(p.Log(), text) || strings.Contains(p.Output(), text) }
	Eventually(patience, func() bool { return written() || p.Exited() })
	switch {
	case written():
		return nil
	case p.Exited() && p.err != nil:
		return p.Wait()
	}
	return fmt.Errorf("%v did not write %q: %s", p.cmd, text, p.Log())
}

// A transcript is a buffer that can be read while a process writes to it.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
