# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For scripts about what only roxide's provider offers.

# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"

# begin_features: in place of `begin`.
begin_features() {
	begin
	[[ $DRIVER != rxe ]] || skip_suite "rxe does not have these features"
	use_provider roxide
}

# direct COMMAND...: `verbs` or `verbs_case`, with the cases on the direct verbs.
direct() {
	VERBS=verbs_direct "$@"
}

# delay HOST MILLISECONDS: for what it sends, until the check ends.
delay() {
	on "$1" tc qdisc add dev "veth_$1" root netem delay "$2ms"
	defer on "$1" tc qdisc delete dev "veth_$1" root
}

# serve_example PROGRAM OPTION...: starts its server on b.
serve_example() {
	serve b "$EXAMPLES/$1" -s "${@:2}" "$(address_of b)"
	if [[ " $* " == *" -c "* ]]; then
		server_is cm_listening b
	else
		server_is tcp_listening b "$TOOL_PORT"
	fi
}

# example PROGRAM OPTION...: from a to b, with the same options on both.
example() {
	serve_example "$@"
	client a "$EXAMPLES/$1" "${@:2}" "$(address_of b)"
}
