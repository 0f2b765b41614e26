//go:build linux

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// addDebs gives the job this tree's package, and the one to upgrade from.
func (j job) addDebs(ctx context.Context, upgradeFrom string) (err error) {
	old := upgradeFrom
	if !strings.HasSuffix(old, ".deb") {
		if old, err = cachedDeb(ctx, j.source, upgradeFrom); err != nil {
			return err
		}
	}
	if _, err := output(command(ctx, "cp", "--", old, j.path(oldDebFile))); err != nil {
		return err
	}
	build := command(ctx, filepath.Join(j.source, "packaging/build.sh"))
	build.Env = append(os.Environ(), "ARCHITECTURES=amd64", "FORMATS=deb", "DIST="+j.dir)
	if _, err := output(build); err != nil {
		return err
	}
	return moveDeb(j.dir, j.path(newDebFile))
}

// cachedDeb returns the package of a revision, as that revision's own script builds it.
func cachedDeb(ctx context.Context, source, revision string) (string, error) {
	commit, err := output(command(ctx, "git", "-C", source, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}"))
	if err != nil {
		return "", err
	}
	return cached(commit+".deb", func(scratch, deb string) error {
		log.Printf("building the package of %s, once", revision)
		for _, args := range [][]string{
			{"git", "clone", "--quiet", "--shared", "--no-checkout", source, scratch},
			{"git", "-C", scratch, "checkout", "--quiet", commit},
			{filepath.Join(scratch, "packaging/build.sh")},
		} {
			if _, err := output(command(ctx, args[0], args[1:]...)); err != nil {
				return err
			}
		}
		return moveDeb(filepath.Join(scratch, "dist"), deb)
	})
}

func moveDeb(dist, to string) error {
	built, _ := filepath.Glob(filepath.Join(dist, "sluice_*_amd64.deb")) // The pattern is sound.
	if len(built) != 1 {
		return fmt.Errorf("%s holds %d packages for amd64, not one", dist, len(built))
	}
	return os.Rename(built[0], to)
}
