package exec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"sluice/internal/thread"
)

// caller is the user who runs the command.
type caller struct {
	uid, gid int
	sudo     bool       // the shaper is root, and the caller is not
	groups   []int      // under sudo
	account  *user.User // under sudo, if the system knows the user
}

func findCaller(unprivileged bool) (caller, error) {
	c := caller{uid: os.Geteuid(), gid: os.Getegid()}
	id := os.Getenv("SUDO_UID")
	if unprivileged || c.uid != 0 || id == "" || id == "0" {
		return c, nil
	}
	uid, uidErr := strconv.ParseUint(id, 10, 31)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 31)
	if cmp.Or(uidErr, gidErr) != nil {
		return c, errors.New("SUDO_UID and SUDO_GID do not name a user; unset SUDO_UID to run the command as root")
	}
	c = caller{uid: int(uid), gid: int(gid), sudo: true, groups: []int{int(gid)}}
	if c.account, _ = user.LookupId(id); c.account == nil {
		return c, nil // a container's user may have no name
	}
	groups, err := c.account.GroupIds()
	if err != nil {
		return c, fmt.Errorf("finding the groups of %s: %w", c.account.Username, err)
	}
	for _, group := range groups {
		if number, err := strconv.Atoi(group); err == nil && number != c.gid {
			c.groups = append(c.groups, number)
		}
	}
	return c, nil
}

// credential is nil if the command is to have ours.
func (c caller) credential() *syscall.Credential {
	if !c.sudo {
		return nil
	}
	credential := &syscall.Credential{Uid: uint32(c.uid), Gid: uint32(c.gid)}
	for _, group := range c.groups {
		credential.Groups = append(credential.Groups, uint32(group))
	}
	return credential
}

// restoreEnvironment takes back what sudo has set to say that we are root.
func (c caller) restoreEnvironment(set func(name, value string)) {
	if c.account == nil {
		return
	}
	set("USER", c.account.Username)
	set("LOGNAME", c.account.Username)
	if root, err := user.LookupId("0"); err == nil && os.Getenv("HOME") == root.HomeDir {
		set("HOME", c.account.HomeDir)
	}
}

// withFiles calls f with the caller's rights to files.
func (c caller) withFiles(f func() error) error {
	if !c.sudo {
		return f()
	}
	return thread.Do(func() error {
		// Unlike their namesakes in package syscall, these change only this thread.
		if err := cmp.Or(unix.Setgroups(c.groups), unix.Setfsgid(c.gid), unix.Setfsuid(c.uid)); err != nil {
			return err
		}
		return f()
	})
}
