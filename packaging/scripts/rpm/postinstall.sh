#!/bin/sh
# Moves running instances to the new binary, and starts no other.
# A host without a running systemd has none.
systemctl daemon-reload 2>/dev/null || exit 0
systemctl try-restart 'sluice@*.service' sluice.service ||
	echo 'sluice: an instance did not restart; see "systemctl status sluice*"' >&2
