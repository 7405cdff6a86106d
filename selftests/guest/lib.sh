# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What every guest script sources. A suite looks like this:
#
#	source "$(dirname "$0")/lib.sh"
#	begin
#	needs rping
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
# shellcheck disable=SC2034 # used by the scripts that source this file
if [[ -f $GUEST/settings ]]; then
	# An installed collection has everything in one folder, beside the kernel's helpers.
	PROGRAMS=$GUEST EXAMPLES=$GUEST PROVIDER_DIR=$GUEST KSELFTEST=$GUEST/../kselftest
else
	CHECKOUT=${GUEST%/selftests/guest}
	PROGRAMS=$CHECKOUT/build/selftests EXAMPLES=$CHECKOUT/build/examples PROVIDER_DIR=$CHECKOUT/build/provider
fi
# shellcheck disable=SC2034 # used by the scripts that source this file
KMEMLEAK=/sys/kernel/debug/kmemleak

# shellcheck source=selftests/guest/lib/process.sh
source "$GUEST/lib/process.sh"
# shellcheck source=selftests/guest/lib/check.sh
source "$GUEST/lib/check.sh"
# shellcheck source=selftests/guest/lib/suite.sh
source "$GUEST/lib/suite.sh"
# shellcheck source=selftests/guest/lib/log.sh
source "$GUEST/lib/log.sh"
# shellcheck source=selftests/guest/lib/hosts.sh
source "$GUEST/lib/hosts.sh"
# shellcheck source=selftests/guest/lib/tools.sh
source "$GUEST/lib/tools.sh"
# shellcheck source=selftests/guest/lib/provider.sh
source "$GUEST/lib/provider.sh"
