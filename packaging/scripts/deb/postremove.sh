#!/bin/sh
# A purge removes what the daemon has stored. The files in /etc/sluice are the user's own, and stay.
if [ "$1" = purge ]; then
	rm -rf "$DPKG_ROOT/var/lib/sluice" || exit
fi
[ -n "$DPKG_ROOT" ] || systemctl daemon-reload 2>/dev/null
exit 0
