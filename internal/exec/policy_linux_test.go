package exec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"sluice/internal/settings"
)

func TestExecRefusesToFollowTheLink(t *testing.T) {
	for key, value := range map[string]string{"min_rate": "1mbit", "max_rate": "9mbit", "reflectors": "192.0.2.1"} {
		request := settings.Request{Values: map[string]string{"rate": "5mbit", key: value}}
		if _, err := (caller{}).load(request); !errors.Is(err, errCannotProbe) {
			t.Errorf("%s: got %v", key, err)
		}
	}
}

func TestFilesAreReadAsTheCaller(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can take another user's rights")
	}
	path := filepath.Join(t.TempDir(), "private")
	if err := os.WriteFile(path, []byte("1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	nobody := caller{uid: 65534, gid: 65534, sudo: true, groups: []int{65534}}
	for _, request := range []settings.Request{{ConfigFile: path}, {Values: map[string]string{"trace": path}}} {
		if _, err := nobody.load(request); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%+v: got %v", request, err)
		}
	}
}
