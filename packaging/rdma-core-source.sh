#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core-source.sh FOLDER [VERSION]
# Fetches the source of the installed libibverbs, or of VERSION, with apt, unless FOLDER has it.
# A provider is built from its private headers, which no binary package has.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

folder=$1
advice="unpack the source of the installed rdma-core, and name its folder with RDMA_CORE="

version=${2:-$(libibverbs_version)}
[[ $version ]] || die "the provider needs libibverbs' private headers: install libibverbs-dev or, without apt, $advice"
[[ ! -f $folder/.version || $(<"$folder/.version") != "$version" ]] || exit 0

rm -rf "$folder"
mkdir -p "$folder"
env -C "$folder" apt-get -qq source --tar-only "rdma-core=$version" >&2 ||
	die "apt cannot fetch the source of rdma-core $version: add a deb-src line and run 'apt update', or $advice"
tar -C "$folder" --strip-components=1 --no-same-owner -xf "$folder"/rdma-core_*.orig.tar.*z
rm "$folder"/rdma-core_*.tar.*
echo "$version" >"$folder/.version"
