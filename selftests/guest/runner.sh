#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# roxide-run, and the steps of Documentation/tutorial.md.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

NOBODY=(setpriv --reuid 65534 --regid 65534 --clear-groups)
COUNT_POSTS='fail_wr status=fatal_err times=0'

# ends STATUS REGEX COMMAND...
ends() {
	local text status=0

	text=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $text =~ $2 ]] || fail "${*:3} ended with $status: $text"
}

is_caught() {
	(ends 1 "= 9.*report: reuse.*wr_id 0x1 \(send of 4 bytes\) was changed.*2 reports of misuse" \
		roxide-run --strict -- "${WRONG[@]}")
}

tutorial() {
	ends 0 "= 6$" "${WRONG[@]}"
	# A busy host can stop the guest for longer than a request waits.
	eventually is_caught
	ends 0 "= 6.*0 reports of misuse$" roxide-run --strict -- "${FIXED[@]}"
	ends 1 "retry counter exceeded.*rule: fail_wr .* fired=1.*cause: .*wr_id 0x2.*not destroyed: 1 PD, 1 MR, 2 CQs, 1 QP" \
		roxide-run --fault 'fail_wr status=retry_exc_err skip=1' -- "${FIXED[@]}"
}

# Once the program's parent has gone, and while another program runs outside.
reaches_descendants_alone() {
	mkfifo -m 666 "$SCRATCH"/{ready,go,done}
	chmod 755 "$SCRATCH"
	ends 0 "matched=3" "${NOBODY[@]}" roxide-run --fault "$COUNT_POSTS" -- bash -c \
		"(echo >$SCRATCH/ready; read <$SCRATCH/go; { ${WRONG[*]}; echo >$SCRATCH/done; } &) & read <$SCRATCH/done" &
	read -r <"$SCRATCH/ready"
	ends 0 "= 6$" "${NOBODY[@]}" "${WRONG[@]}"
	echo >"$SCRATCH/go"
	wait $!
}

spares_another_user() {
	ends 0 "= 6.*matched=0" "${NOBODY[@]}" --inh-caps +setuid --ambient-caps +setuid \
		roxide-run --fault "$COUNT_POSTS" -- setpriv --reuid 65533 "${WRONG[@]}"
	ends 0 "matched=3" roxide-run --fault "$COUNT_POSTS" -- "${NOBODY[@]}" "${WRONG[@]}"
}

gives_statuses() {
	ends 7 '^$' roxide-run -- sh -c 'exit 7'
	ends 139 '' roxide-run sh -c 'kill -SEGV $$'
	ends 124 timeout roxide-run --timeout ' 0.1' sleep 60
	ends 127 "cannot run" roxide-run no-such-program
	ends 2 "'status=oops' is not" roxide-run --fault 'fail_wr status=oops' true
	ends 2 "every user" roxide-run --fault 'event type=port_err' true
	ends 125 "fails with no fault" roxide-run --sweep false
	ends 0 "rule: drop skip=16 # matched=0" roxide-run --fault $' DROP  Skip = 0x10\r\n\r\n' true
}

raises_an_event() {
	serve b rping -s -a "${IPV4[b]}"
	server_is cm_listening b
	prints "raised: event type=qp_fatal.*cause: rping.*qp_fatal was injected" bash -c \
		"nsenter --net=/run/netns/a roxide-run --event-delay 15 --fault 'event type=qp_fatal' -- rping -c -a ${IPV4[b]} || true"
}

sweeps() {
	ends 1 "failing 3 of 9 verbs.*reg_mr: left 1 PD behind: --fault 'fail_verb verb=any errno=ENOMEM skip=2'.*send: left.*4 of 6 runs" \
		roxide-run --sweep --limit 3 -- "${FIXED[@]}"
}

sweep_finds_crashes_and_hangs() {
	ends 1 "open_device: crashed \(SIGSEGV\)" roxide-run --sweep --limit 1 -- sh -c "${FIXED[*]} || kill -SEGV \$\$"
	ends 1 "send: hung" roxide-run --sweep --limit 1 --timeout 10 -- sh -c "${FIXED[*]} || sleep 12345"
	not pgrep -f 'sleep 12345'
}

# finds REGEX [PREFIX...]: --check fails on host a with such a line.
finds() {
	ends 1 "FAIL  $1" on a "${@:2}" roxide-run --check "${IPV4[b]}"
}

firewall() {
	on "$1" nft "add table inet test; add chain inet test in { type filter hook input priority 0; }; add rule inet test in udp dport 4791 $2"
	defer on "$1" nft delete table inet test
}

finds_a_closed_port() {
	needs nft
	firewall b reject
	finds "port 4791: ${IPV4[b]} refuses it"
	firewall a drop
	finds "port 4791: a datagram from this host did not reach rdma_a"
}

finds_no_provider() {
	finds "provider: libibverbs has none" unshare --mount sh -ec 'mount -t tmpfs none /etc/libibverbs.d; exec env -u RDMAV_DRIVERS "$@"' -
}

finds_faults_of_the_network() {
	ends 1 "FAIL  route: there is none to 203.0.113.1" on a roxide-run --check 203.0.113.1
	on a ip route add "${IPV4[b]}" dev veth_a mtu 1000
	finds "MTU: rdma_a offers a path MTU of 1024, but the route's MTU of 1000 carries 512"
	on a ip address flush dev veth_a scope global
	eventually not has_gid rdma_a "${IPV4[a]}"
	eventually not has_gid rdma_a "${IPV6[a]}"
	ends 1 "FAIL  GID: rdma_a has none" on a roxide-run --check
	on a ip link set veth_a down
	ends 1 "FAIL  link: rdma_a is down" on a roxide-run --check
}

finds_no_module() {
	ends 1 "FAIL  link: there is none" roxide-run --check
	rmmod roxide
	ends 1 "FAIL  module" roxide-run --check
	ends 125 "no roxide link" roxide-run true
}

begin
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
PATH+=:$PROVIDER_DIR:$PROVIDER_DIR/bin
needs roxide-run setpriv
two_hosts roxide roxide
# The guest has no udev to do this.
chmod 666 /dev/infiniband/uverbs*
WRONG=("$EXAMPLES/reuse" rdma_a "$(gid_index rdma_a "${IPV4[a]}")")
FIXED=("$EXAMPLES/reuse_fixed" "${WRONG[@]:1}")

check "the tutorial's program passes, is reported, and is mended" tutorial
check "an ordinary user's settings reach the program's descendants alone" reaches_descendants_alone
full check "only root's reach a program that becomes another user" spares_another_user
check "it exits as the program does, or says what is wrong" gives_statuses
full check "it raises an event in a running program" raises_an_event
check "a sweep lists the runs that leave objects behind" sweeps
full check "a sweep lists crashes and hangs, and ends what hung" sweep_finds_crashes_and_hangs
check "--check passes a sound host" ends 0 "ok    route.*ok    provider.*ok    GID.*ok    MTU.*does not refuse" \
	on a roxide-run --check "${IPV4[b]}"
full check "--check finds a low locked-memory limit" finds "locked memory: only 64 KiB" prlimit --memlock=65536 "${NOBODY[@]}"
full check "--check finds that there is no provider" finds_no_provider
full check "--check finds a closed port" finds_a_closed_port
full check "--check finds a missing route, MTU, GID and link" finds_faults_of_the_network
run_deferred
full check "--check finds that there is no link or module" finds_no_module
finish
