//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var kernelOptions = []string{
	"root=/dev/vda rw console=ttyS0 quiet systemd.show_status=yes",
	"oops=panic",   // A fault in the kernel must fail the run.
	"tsc=reliable", // Emulation makes it look unsteady, and any other clock is slow to read.
	"norandmaps",   // A library at a new address must be translated anew.
	// The rest spare the emulator work that has no bearing on Sluice.
	"mitigations=off init_on_alloc=0 noreplace-smp cryptomgr.notests",
	"systemd.mask=getty.target systemd.mask=timers.target systemd.mask=modprobe@drm.service systemd.mask=e2scrub_reap.service",
}

// boot runs the machine until it powers itself off. Its second serial port carries the steps' output.
func boot(ctx context.Context, image string, j job, cpus int) error {
	escape := strings.NewReplacer(",", ",,").Replace
	qemu := command(ctx, "qemu-system-x86_64",
		"-accel", "tcg,tb-size=256", "-cpu", "Nehalem", "-smp", fmt.Sprint(cpus), "-m", "640",
		// While the guest is busy, its clock counts a nanosecond for each instruction. So it sees
		// a 1 GHz processor, however slow the emulation is and however busy the host.
		"-icount", "shift=0",
		"-nodefaults", "-display", "none",
		"-device", "pvpanic", // A panic ends QEMU at once, rather than at the timeout.
		"-kernel", filepath.Join(image, kernelFile), "-initrd", filepath.Join(image, initrdFile),
		"-append", strings.Join(kernelOptions, " "),
		"-drive", "if=virtio,format=raw,snapshot=on,file="+escape(filepath.Join(image, diskFile)),
		"-virtfs", "local,mount_tag=job,security_model=none,path="+escape(j.dir),
		"-virtfs", "local,mount_tag=source,security_model=none,readonly=on,path="+escape(j.source),
		"-serial", "file:"+j.path(consoleFile), "-serial", "stdio",
		// Two cards, ens16 and ens17, with a cable from one to the other and to nothing else.
		"-netdev", "hubport,id=near,hubid=0", "-device", "e1000,netdev=near,addr=0x10,romfile=",
		"-netdev", "hubport,id=far,hubid=0", "-device", "e1000,netdev=far,addr=0x11,romfile=",
	)
	var complaints strings.Builder
	qemu.Stdout, qemu.Stderr = os.Stdout, &complaints
	err := qemu.Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("QEMU: %w\n%s", err, complaints.String())
	}
	return nil
}
