package control

import (
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

// sshConnection looks in the processes above this one too, since sudo removes the variable.
func sshConnection() string {
	for pid := os.Getpid(); pid > 1; {
		process, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		variables, _ := process.Environ() // another user's cannot be read
		for _, variable := range variables {
			if value, ok := strings.CutPrefix(variable, "SSH_CONNECTION="); ok {
				return strings.Join(strings.Fields(value), " ")
			}
		}
		stat, _ := process.Stat() // if it has ended, so does the search
		pid = stat.PPID
	}
	return ""
}
