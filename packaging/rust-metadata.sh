#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rust-metadata.sh HEADERS TREE [MAKE-ARGUMENT...]
# Makes TREE a copy of a kernel's headers with the `kernel` crate's metadata added,
# unless it is one already. KSOURCE names that kernel's source, a folder or a tar
# archive. Only its Rust is used: the configuration, the C declarations and the
# build tools are the headers' own, so they cannot differ from the kernel's.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

HEADERS=$(realpath "$1") TREE=$(realpath -ms "$2")
shift 2
DRAFT=$TREE.new
RELEASE=$(<"$HEADERS/include/config/kernel.release")
# Debian's headers, like any O= tree, get the rest from another folder.
COMMON=$(sed -n 's|^include \(/.*\)/Makefile$|\1|p' "$HEADERS/Makefile")
: "${COMMON:=$HEADERS}"

# What tells one build of a release from another.
IDENTITY=(.config Module.symvers include/generated/utsversion.h)
# The crates, and the private headers that their bindings include.
FROM_SOURCE=(Makefile rust scripts/generate_rust_target.rs drivers/base/base.h drivers/android/binder)

is_current() {
	local file

	[[ -f $TREE/rust/libkernel.rmeta ]] || return
	for file in "${IDENTITY[@]}"; do
		[[ ! -e $HEADERS/$file ]] || cmp -s "$HEADERS/$file" "$TREE/$file" || return
	done
}

# missing WHAT
missing() {
	die "the headers of $RELEASE lack the Rust metadata, and rebuilding it needs $1"
}

# package_version FILE: that of the Debian package that owns FILE, if one does.
package_version() {
	local owner

	owner=$(dpkg-query --search "$1" 2>/dev/null) || return 0
	dpkg-query --show --showformat='${source:Version}' "${owner%%: *}"
}

# linux_version FOLDER
linux_version() {
	sed -nE 's/^(VERSION|PATCHLEVEL|SUBLEVEL) = //p' "$1/Makefile" | paste -sd.
}

# Sets KSOURCE, if the caller did not.
find_source() {
	local package wanted found

	if [[ ${KSOURCE-} ]]; then
		[[ -f $KSOURCE || -f $KSOURCE/rust/kernel/lib.rs ]] || missing "the kernel's source, which KSOURCE=$KSOURCE is not"
		return
	fi
	KSOURCE=$COMMON
	[[ ! -f $KSOURCE/rust/kernel/lib.rs ]] || return 0

	package=linux-source-$(series_of "$RELEASE")
	KSOURCE=/usr/src/$package.tar.xz
	wanted=$(package_version "$HEADERS/.config")
	found=$(package_version "$KSOURCE")
	[[ -f $KSOURCE && (! $wanted || $found == "$wanted") ]] ||
		missing "that kernel's source: install $package${wanted:+=$wanted}, or name a folder or archive with KSOURCE="
}

check_tools() {
	local library=${RUST_LIB_SRC:-$("${RUSTC:-rustc}" --print sysroot)/lib/rustlib/src/rust/library}

	[[ -f $library/core/src/lib.rs ]] || missing "the source of Rust's core library: install rust-src"
	! grep -q '^CONFIG_RUST_INLINE_HELPERS=y' "$HEADERS/.config" ||
		missing "the whole kernel tree, because of CONFIG_RUST_INLINE_HELPERS: name it with KDIR="
}

unpack_source() {
	if [[ -d $KSOURCE ]]; then
		tar -C "$KSOURCE" -c "${FROM_SOURCE[@]}" | tar -C "$DRAFT" --no-same-owner -x
	else
		XZ_OPT=-T0 tar -C "$DRAFT" --no-same-owner --strip-components=1 --wildcards \
			--no-wildcards-match-slash -xf "$KSOURCE" "${FROM_SOURCE[@]/#/*/}"
	fi
}

# copy FOLDER NAME...: those that exist, with links followed.
copy() {
	tar -C "$1" --dereference --hard-dereference --ignore-failed-read --warning=no-failed-read \
		--exclude=scripts/dtc -c "${@:2}" | tar -C "$DRAFT" --no-same-owner -x
}

compile() {
	copy "$COMMON" Makefile arch include scripts
	copy "$HEADERS" .config .kernelvariables Module.symvers arch include scripts tools
	cd "$DRAFT"

	if grep -q '^CONFIG_X86_64=y' .config; then
		"${RUSTC:-rustc}" --edition=2021 -o scripts/generate_rust_target scripts/generate_rust_target.rs
		scripts/generate_rust_target <include/config/auto.conf >scripts/target.json
	fi
	# Taking the tree for an external module, Kbuild neither configures nor prepares it.
	echo 'obj-y := rust/' >Kbuild
	make -j"$(nproc)" M="$DRAFT" "$@" rust/kernel.o
}

# Another source or compiler gives the crate's symbols other names.
check_symbols() {
	local strangers

	strangers=$(comm -23 <(nm --defined-only --extern-only --just-symbols "$DRAFT/rust/kernel.o" | grep ^_R | sort) \
		<(cut -f2 "$HEADERS/Module.symvers" | sort))
	[[ -z $strangers ]] || missing "that kernel's own source, but $KSOURCE has symbols that it lacks, such as ${strangers%%$'\n'*}"
}

mkdir -p "${TREE%/*}"
exec {lock}<"${TREE%/*}"
flock "$lock"
! is_current || exit 0

find_source
check_tools
trap 'rm -rf "$DRAFT"' EXIT
rm -rf "$DRAFT"
mkdir "$DRAFT"
with_progress "unpacking the Rust source of $RELEASE" "$TREE.log" unpack_source
[[ $(linux_version "$DRAFT") == "$(linux_version "$COMMON")" ]] ||
	missing "the source of Linux $(linux_version "$COMMON"), but $KSOURCE is $(linux_version "$DRAFT")"
with_progress "rebuilding the Rust metadata of $RELEASE (a few minutes, once)" "$TREE.log" compile "$@"
check_symbols

rm -rf "$TREE" "$TREE.log" "$DRAFT"/rust/{*.o,host}
mv "$DRAFT" "$TREE"
