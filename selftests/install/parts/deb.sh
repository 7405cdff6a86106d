# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The Debian packages, through dpkg and DKMS.

build_packages() {
	make --old-file=provider PROVIDER_BUILD=build/provider deb
	cp build/deb/roxide-*.deb "$MACHINE/tmp"
	prints 'libibverbs1 \(>= [0-9.]+\), libibverbs1 \(<< [0-9]+~\)' dpkg-deb --field build/deb/roxide-provider_*.deb Depends
}

# Removes all but the kernel, what boots and tests it, and the packages' dependencies.
strip_machine() {
	local keep=(linux-{binary-unsigned,modules,headers}-"$RELEASE" apt busybox-static ca-certificates
		ibverbs-utils procps qemu-system-x86 rdmacm-utils systemd udev virtme-ng) package

	for package in build/deb/roxide-*.deb; do
		mapfile -t -O ${#keep[@]} keep < <(dpkg-deb --field "$package" Depends | tr , '\n' | awk '{ print $1 }')
	done
	inside apt-mark auto '?installed'
	inside apt-mark manual "${keep[@]}"
	inside env DEBIAN_FRONTEND=noninteractive apt-get autoremove --purge --yes \
		-o APT::AutoRemove::RecommendsImportant=false -o APT::AutoRemove::SuggestsImportant=false
	not test -e "$MACHINE/usr/bin/cargo"
}

# Makes the test bed's tree look like one that an earlier build left.
seed_metadata() {
	local tree=$MACHINE/var/cache/roxide/$RELEASE

	mkdir -p "$tree"/{rust,include/generated}
	cp "$CACHE/stock"/{.config,Module.symvers} "$tree"
	# shellcheck disable=SC2016 # make expands these
	printf 'modules:\n\t$(MAKE) -C %s $@\n' "$CACHE/stock" >"$tree/Makefile"
	ln -s "$CACHE/stock/rust/libkernel.rmeta" "$tree/rust"
	cp {"/usr/src/linux-headers-$RELEASE","$tree"}/include/generated/utsversion.h
}

install_packages() {
	[[ $FULL ]] || seed_metadata
	inside sh -c 'dpkg --install /tmp/roxide-*.deb'
	indexed updates/dkms/roxide.ko
	equal "$(find "$MACHINE/usr/lib/modules/$RELEASE/updates" -type f -printf '%f\n')" roxide.ko.xz
	prints 'DKMS module signing key' inside modinfo -k "$RELEASE" --field signer roxide
	silent inside dpkg --verify ibverbs-providers roxide-dkms roxide-provider
}

hide_source() {
	mv "$MACHINE"/{usr/src,tmp}/"linux-source-$KERNEL_SERIES.tar.xz"
	defer mv "$MACHINE"/{tmp,usr/src}/"linux-source-$KERNEL_SERIES.tar.xz"
}

# Without the source, only the metadata that was kept can serve.
reinstall_packages() {
	hide_source
	inside sh -c 'dpkg --install /tmp/roxide-*.deb'
	indexed updates/dkms/roxide.ko
}

missing_source_is_named() {
	hide_source
	refused "roxide: the headers .* install linux-source-$KERNEL_SERIES=" inside sh -c 'dpkg --install /tmp/roxide-dkms_*.deb'
	inside dpkg --remove roxide-dkms
}

remove_packages() {
	inside dpkg --remove roxide-dkms roxide-provider
	nothing_is_left
}

new_machine
check "make deb builds packages tied to libibverbs' release" build_packages
[[ ! $FULL ]] || check "the machine is stripped to the packages' dependencies" strip_machine
take_inventory
[[ ! $FULL ]] || check "without the kernel's source, dpkg says what to install" missing_source_is_named
check "dpkg installs them, and DKMS builds and signs the module" install_packages
[[ ! $FULL ]] || check "an upgrade keeps the metadata" reinstall_packages
check_guest "a guest with the packages and no checkout works"
check "removing the packages leaves nothing" remove_packages
