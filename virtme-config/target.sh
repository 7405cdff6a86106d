# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Where the files of each guest kernel are. Sourced inside the root.

# shellcheck source=virtme-config/choice.sh
source "$CHECKOUT/virtme-config/choice.sh"

STOCK_SERIES=$(series_of "$(</etc/stock-kernel)")
[[ $SERIES != "$STOCK_SERIES" ]] || SERIES=''

# choose_target KERNEL: sets these, for SERIES and GUEST_ARCH.
#   KERNEL     its name, cleaned
#   TARGET     what tells it from the others: `stock`, `rt-7.2`, `16k-arm64`
#   FLAVOUR    Debian's name for it, if Debian builds it
#   FRAGMENTS  the files that configure it, if it is built here
#   TOOLS      the make arguments that name its compiler
#   SOURCE     its source
#   TREE       the tree that modules are built against
#   MODULES    what its guest sees as /usr/lib/modules
# shellcheck disable=SC2034 # the caller reads them
choose_target() {
	KERNEL=$(clean "$1") FLAVOUR='' FRAGMENTS=()
	case $KERNEL/$GUEST_ARCH in
	stock/) FLAVOUR=amd64 ;;
	stock/arm64) FLAVOUR=arm64 ;;
	rt/* | cloud/*) FLAVOUR=$KERNEL-${GUEST_ARCH:-amd64} ;;
	16k/arm64) FLAVOUR=arm64-16k ;;
	debug/) FRAGMENTS=(guest x86_64 debug) ;;
	rt-debug/) FRAGMENTS=(guest x86_64 debug rt-debug) ;;
	64k/arm64) FRAGMENTS=(guest 64k) ;;
	own/) ;;
	*/) die "KERNEL is stock, rt, cloud, debug or rt-debug, not '$1'" ;;
	*) die "for arm64, KERNEL is stock, rt, cloud, 16k or 64k, not '$1'" ;;
	esac

	TOOLS=(CC=x86_64-linux-gnu-gcc-14)
	[[ -z $GUEST_ARCH ]] || TOOLS=(ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- CC=aarch64-linux-gnu-gcc-14)
	# Rust needs Clang for KASAN and for CFI.
	[[ $KERNEL != *debug ]] || TOOLS=(CC=clang)

	TARGET=$KERNEL${SERIES:+-$SERIES}${GUEST_ARCH:+-$GUEST_ARCH}
	SOURCE=$CACHE/linux${SERIES:+-$SERIES}
	TREE=$CACHE/$TARGET
	case $TARGET in
	stock) MODULES=/usr/lib/modules ;;
	own) MODULES=$CHECKOUT/build/own/boot/usr/lib/modules ;;
	own-*) die "KDIR names the kernel, so SERIES cannot" ;;
	*) MODULES=$TREE.boot/usr/lib/modules ;;
	esac
}

# What `uname -r` prints on the chosen kernel, once it has been made.
target_release() {
	if [[ $TARGET == stock ]]; then
		cat /etc/stock-kernel
	else
		basename "$MODULES"/*
	fi
}
