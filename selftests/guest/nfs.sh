#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NFS over RDMA carries files intact, with rxe at either end too.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

EXPORT=$SCRATCH/export MOUNT=$SCRATCH/mount

# Serves EXPORT from host `init`, with its state in a scratch file system.
start_server() {
	modprobe -a nfsd rpcrdma nfsv3 nfsv4
	mounted -t tmpfs state /var/lib/nfs
	mounted -t tmpfs export "$EXPORT"
	mountpoint -q /proc/fs/nfsd || mounted -t nfsd nfsd /proc/fs/nfsd
	touch /var/lib/nfs/etab
	exportfs -i -o rw,fsid=0,insecure,no_root_squash "${IPV4[a]}:$EXPORT"
	mounted -t tmpfs run /run/rpcbind
	rpcbind -f &
	job_reaches $! tcp_listening init 111
	rpc.mountd --foreground --no-udp &
	job_reaches $! answers_upcalls $!
	echo 10 >/proc/fs/nfsd/nfsv4gracetime
	echo "+3 +4" >/proc/fs/nfsd/versions
	echo "rdma 20049" >/proc/fs/nfsd/portlist
	echo 2 >/proc/fs/nfsd/threads
	defer rpc.nfsd 0
	echo Y >/proc/fs/nfsd/v4_end_grace || true # there may be no grace period to end
}

# answers_upcalls PID: until mountd has opened nfsd's channels, each mount is refused.
answers_upcalls() {
	[[ $(readlink "/proc/$1/fd"/*) == */nfsd.fh/channel* ]]
}

# mounted OPTION... FOLDER
mounted() {
	mount "$@"
	defer umount -f "${@: -1}"
}

# carries_files SERVER-TYPE CLIENT-TYPE [VERSION]
carries_files() {
	local size version=${3:-4.2} more='' path=/

	[[ $version != 3 ]] || more=,mountproto=tcp,nolock path=$EXPORT
	two_hosts "$1" "$2" init a
	start_server
	on a mount -t nfs -o "vers=$version,proto=rdma,port=20049,soft,retry=0$more" "${IPV4[init]}:$path" "$MOUNT"
	defer umount -f "$MOUNT"
	# Inline, in one chunk, and in several requests.
	for size in 100 70001 3000000; do
		head -c "$size" /dev/urandom >"$SCRATCH/original"
		counts rdma_init rcvd_bytes "$size" cp "$SCRATCH/original" "$MOUNT/$size"
		cmp "$SCRATCH/original" "$EXPORT/$size"
		counts rdma_a rcvd_bytes "$size" \
			dd if="$MOUNT/$size" of="$SCRATCH/copy" iflag=direct bs=1M status=none
		cmp "$SCRATCH/original" "$SCRATCH/copy"
	done
}

begin
needs rpcbind exportfs mount.nfs rpc.mountd rpc.nfsd
needs_modules nfsd nfsv3 nfsv4 rpcrdma
mkdir -p "$EXPORT" "$MOUNT" /run/rpcbind
check "files are written and read back intact" carries_files "$DRIVER" "$DRIVER"
for version in 3 4.0 4.1; do
	full check "the same with version $version" carries_files "$DRIVER" "$DRIVER" "$version"
done
full check "the same with rxe as server" carries_files rxe "$DRIVER"
full check "the same with rxe as client" carries_files "$DRIVER" rxe
finish
