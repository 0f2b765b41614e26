//go:build !windows

package demo

import "os"

func enableEscapes(*os.File) bool { return true }
