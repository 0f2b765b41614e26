#!/bin/sh
# This also runs during an upgrade. The argument is the number of versions that will be left.
if [ "$1" = 0 ]; then
	systemctl stop 'sluice@*.service' sluice.service 2>/dev/null
	systemctl disable sluice@.service sluice.service 2>/dev/null
fi
exit 0
