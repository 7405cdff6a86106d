#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ci.sh [--hosts 0|1|2] [--dir DIR] [--packages LIST] [--build SHELL-COMMAND] COMMAND...
# Runs another project's tests in a guest, and exits as they do: see Documentation/ci.md.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

hosts=1 dir=. packages='' build=''
while [[ ${1-} == -* ]]; do
	[[ $1 =~ ^--(hosts|dir|packages|build)$ ]] || die "there is no option $1, only --hosts, --dir, --packages and --build"
	(($# > 1)) || die "$1 needs a value"
	printf -v "${1#--}" %s "$2"
	shift 2
done
(($#)) || die "name a command to run in the guest"
[[ $hosts == [012] ]] || die "--hosts is 0, 1 or 2, not '$hosts'"
[[ -d $dir ]] || die "there is no folder $dir"

enter=("$CHECKOUT/virtme-config/enter.sh" --packages "$packages")
settings=("KERNEL=${KERNEL:=stock}" "TIMEOUT=${TIMEOUT-}" "PROVIDER=${PROVIDER-}")

# Without the packages, which could change the compilers that the cache was made with.
"$CHECKOUT/virtme-config/enter.sh" virtme-config/modules.sh "$KERNEL"
[[ -z $build ]] || "${enter[@]}" --work "$dir" env -C /mnt/share bash -ec "$build"
exec "${enter[@]}" --share "$dir" env "${settings[@]}" virtme-config/vm.sh \
	/roxide/virtme-config/ci-guest.sh "$hosts" "$@"
