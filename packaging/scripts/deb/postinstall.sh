#!/bin/sh
# Moves running instances to the new binary, unless policy-rc.d forbids it, and starts no other.
# There are none under another root (DPKG_ROOT), or on a host without a running systemd.
[ -z "$DPKG_ROOT" ] && systemctl daemon-reload 2>/dev/null || exit 0
deb-systemd-invoke try-restart 'sluice@*.service' sluice.service ||
	echo 'sluice: an instance did not restart; see "systemctl status sluice*"' >&2
