# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The tree that `make kselftest-install` makes.

SELFTESTS=$SCRATCH/kselftest

install_selftests() {
	make -s -C selftests install_tree INSTALL_PATH="$SELFTESTS"
}

lists_each_suite_once() {
	local suites

	mkdir -p "$SELFTESTS"
	echo other:test >"$SELFTESTS/kselftest-list.txt"
	install_selftests
	install_selftests
	suites=$(find selftests/guest -maxdepth 1 -name '*.sh' ! -name lib.sh ! -name run.sh -printf 'roxide:%f\n')
	equal "$("$SELFTESTS/run_kselftest.sh" --list | sort)" "$(sort <<<"$suites"$'\n'other:test)"
	test -f "$SELFTESTS/roxide/config"
	silent find "$SELFTESTS" -xtype l
}

# The machine has the module that the test bed built, and neither the checkout nor the kernel's source.
runs_without_the_checkout() {
	install -D -t "$MACHINE/usr/lib/modules/$RELEASE/updates" build/stock/modules/roxide.ko
	cp -a "$SELFTESTS" "$MACHINE/opt/kselftest"
	rm -r "${BOOT_CACHE:?}/linux" "${HARNESS:?}/selftests"
	defer make_harness
	boot_with /opt/kselftest/run_kselftest.sh -t roxide:provider.sh -t roxide:examples.sh -t roxide:pingpong.sh
	prints "SKIP it needs the modules rdma_pingpong.*Totals: pass:2 fail:0 xfail:0 xpass:0 skip:1 " \
		cat "$SCRATCH/guest"
}

check "run_kselftest.sh lists each suite once, beside another collection" lists_each_suite_once
if [[ ${QUICK-} != 1 ]]; then
	new_machine
	check "installed suites run on a machine that has only the module" runs_without_the_checkout
fi
