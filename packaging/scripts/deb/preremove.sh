#!/bin/sh
# This also runs during an upgrade, which leaves the instances running.
if [ "$1" = remove ]; then
	[ -n "$DPKG_ROOT" ] || deb-systemd-invoke stop 'sluice@*.service' sluice.service 2>/dev/null
	systemctl ${DPKG_ROOT:+"--root=$DPKG_ROOT"} disable sluice@.service sluice.service 2>/dev/null
fi
exit 0
