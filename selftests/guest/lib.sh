# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every guest script sources. A suite looks like this:
#
#	source "$(dirname "$0")/lib.sh"
#	begin
#	two_hosts "$DRIVER" rxe
#	check "rping verifies its data" rping_between a b
#	finish
#
# Any command that fails ends the check it is in or, outside one, the suite.

set -Eeuo pipefail
shopt -s inherit_errexit

# The link type under test. DRIVER=rxe proves a test against the C driver.
: "${DRIVER:=roxide}"

GUEST=$(cd -P "$(dirname "${BASH_SOURCE[0]}")" && pwd)
CHECKOUT=${GUEST%/selftests/guest}
# shellcheck disable=SC2034 # used by the scripts that source this file
PROGRAMS=$CHECKOUT/build/selftests KMEMLEAK=/sys/kernel/debug/kmemleak

# shellcheck source=selftests/guest/lib/process.sh
source "$GUEST/lib/process.sh"
# shellcheck source=selftests/guest/lib/check.sh
source "$GUEST/lib/check.sh"
# shellcheck source=selftests/guest/lib/hosts.sh
source "$GUEST/lib/hosts.sh"
# shellcheck source=selftests/guest/lib/tools.sh
source "$GUEST/lib/tools.sh"
# shellcheck source=selftests/guest/lib/provider.sh
source "$GUEST/lib/provider.sh"

# Lines written to /dev/kmsg are otherwise rate-limited.
echo on >/proc/sys/kernel/printk_devkmsg
