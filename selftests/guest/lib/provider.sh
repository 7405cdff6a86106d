# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Which provider serves roxide's devices. rxe's always have the stock one.

# use_provider roxide|stock: for the programs that are started afterwards.
# libibverbs loads what RDMAV_DRIVERS names first, and the first that matches wins.
use_provider() {
	case $1 in
	roxide) export RDMAV_DRIVERS=$PROVIDER_DIR/libroxide ;;
	stock) export RDMAV_DRIVERS=rxe ;;
	*) fail "PROVIDER is 'stock' or 'roxide', not '$1'" ;;
	esac
	export PROVIDER=$1
}

# with_provider roxide|stock COMMAND...: the same for one program or function.
with_provider() {
	local PROVIDER RDMAV_DRIVERS

	use_provider "$1"
	"${@:2}"
}

# is_served_by_ours HOST: the tools see timestamps, which only our provider has.
is_served_by_ours() {
	local text

	text=$(on "$1" ibv_devinfo -v -d "rdma_$1") || fail "ibv_devinfo cannot open rdma_$1"
	[[ $text =~ "completion timestamp_mask:"[[:space:]]+0xf ]]
}

# wants_both_providers: a suite that has run with the stock provider should go on
# to run its main cases with roxide's. PROVIDER=roxide gives that one all of them.
wants_both_providers() {
	[[ $DRIVER == roxide && ${PROVIDER:-stock} == stock ]]
}

# Otherwise the guest's own configuration decides.
[[ -z ${PROVIDER-} ]] || use_provider "$PROVIDER"
