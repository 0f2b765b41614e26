package output

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Standard is the path that stands for standard input or output.
const Standard = "-"

// IsStdout reports whether writing to path is writing to standard output.
func IsStdout(path string) bool {
	if path == Standard {
		return true
	}
	named, err := os.Stat(path)
	stdout, _ := os.Stdout.Stat()
	return err == nil && path != os.DevNull && os.SameFile(named, stdout)
}

// Overwrites reports whether writing to path would destroy the file at other, by whatever link.
func Overwrites(path, other string) bool {
	if other == Standard {
		stdin, _ := os.Stdin.Stat()
		return overwritesFile(path, stdin)
	}
	if existing, err := os.Stat(other); err == nil {
		return overwritesFile(path, existing)
	}
	if path == Standard {
		return false
	}
	path, other = resolve(path), resolve(other)
	folder, _ := os.Stat(filepath.Dir(path))
	otherFolder, _ := os.Stat(filepath.Dir(other))
	return filepath.Base(path) == filepath.Base(other) && os.SameFile(folder, otherFolder)
}

func overwritesFile(path string, other fs.FileInfo) bool {
	written, err := os.Stat(path)
	if path == Standard {
		written, err = os.Stdout.Stat()
	}
	return err == nil && written.Mode().IsRegular() && os.SameFile(written, other)
}

// resolve returns the file that writing to path would reach, whether or not it exists, so that a link stays a link.
func resolve(path string) string {
	const mostLinks = 40 // as Linux allows
	for range mostLinks {
		folder, name := filepath.Split(path) // not cleaned, since ".." after a link is the target's parent
		if resolved, err := filepath.EvalSymlinks(folder + "."); err == nil {
			path = filepath.Join(resolved, name)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if path = target; !filepath.IsAbs(target) {
			path = folder + target
		}
	}
	return path
}
