#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [full] [PART...]
# Tests of installation. They are given the test bed's Rust metadata, and QUICK=1 leaves
# out those that boot. `full` starts from nothing, and needs the network. Runs inside the root.

set -Eeuo pipefail
shopt -s inherit_errexit

[[ -f /etc/stock-kernel ]] || { echo "roxide: run this through virtme-config/enter.sh" >&2 && exit 1; }
[[ ${UNSHARED-} ]] || UNSHARED=1 exec unshare --mount "$0" "$@"

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
cd "$CHECKOUT"
# shellcheck source=selftests/guest/lib/process.sh
source selftests/guest/lib/process.sh
# shellcheck source=selftests/guest/lib/check.sh
source selftests/guest/lib/check.sh
# shellcheck source=selftests/install/machine.sh
source selftests/install/machine.sh

RELEASE=$(</etc/stock-kernel)
# shellcheck disable=SC2034 # the parts read it
KERNEL_SERIES=$(series_of "$RELEASE")
CHECK_TIMEOUT=3000
FULL=''
parts=(trees choices staged kselftest)
[[ ${QUICK-} == 1 ]] || parts+=(deb)
if [[ ${1-} == full ]]; then
	# shellcheck disable=SC2034 # the parts read it
	FULL=1
	parts+=(clone ci)
	shift
fi
(($# == 0)) || parts=("$@")
for part in "${parts[@]}"; do
	[[ -f selftests/install/parts/$part.sh ]] || die "there is no part '$part' in selftests/install/parts"
done

virtme-config/modules.sh stock
ktap_print_header
for part in "${parts[@]}"; do
	start=$SECONDS
	# shellcheck source=/dev/null
	source "selftests/install/parts/$part.sh"
	echo "# $part took $((SECONDS - start)) s"
done
ktap_set_plan $((KTAP_TESTNO - 1))
echo "$KTAP_CNT_PASS passed, $KTAP_CNT_FAIL failed, $KTAP_CNT_SKIP skipped"
((KTAP_CNT_FAIL == 0))
