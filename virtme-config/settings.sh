# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The settings of a guest and of the hosts in it, for vm.sh, ci.sh and an image.

# Cleans and checks TIMEOUT, PROVIDER, CPUS and MEMORY, and gives them their defaults.
check_machine() {
	TIMEOUT=$(clean "${TIMEOUT:-1800}") PROVIDER=$(clean "${PROVIDER:-stock}")
	CPUS=$(clean "${CPUS:-2}") MEMORY=$(clean "${MEMORY:-4G}")

	[[ $TIMEOUT =~ ^[1-9][0-9]*$ ]] || die "TIMEOUT is a number of seconds, not '$TIMEOUT'"
	[[ $PROVIDER =~ ^(stock|roxide)$ ]] || die "PROVIDER is 'stock' or 'roxide', not '$PROVIDER'"
	[[ $CPUS =~ ^[1-8]$ ]] || die "a guest has 1 to 8 CPUs, not '$CPUS'"
	[[ $MEMORY =~ ^([1-9][0-9]{0,5})\ *([mg])(i?b)?$ ]] || die "the memory is a size such as 4G or 768M, not '$MEMORY'"
	MEMORY=${BASH_REMATCH[1]}${BASH_REMATCH[2]^}
	[[ $MEMORY == *G ]] || ((${MEMORY%M} >= 512)) || die "a guest needs 512M of memory or more, not $MEMORY"
}

# read_options 'NAME...' ARGUMENT...: sets the variable NAME for each --name VALUE or
# --name=VALUE, COMMAND to the arguments after those, and the settings that they make.
read_options() {
	local names="hosts driver mtu cpus memory dir results $1" name
	shift

	HOSTS=1 DRIVER=roxide MTU=1500 DIR=. RESULTS=''
	while [[ ${1-} == -* && $1 != -- ]]; do
		[[ $1 != *=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
		name=$(clean "${1#--}")
		[[ $name =~ ^[a-z]+$ && " $names " == *" $name "* ]] ||
			die "there is no option $1, only $(xargs printf ' --%s' <<<"$names" | cut -c2-)"
		(($# > 1)) || die "$1 needs a value"
		printf -v "${name^^}" %s "$2"
		shift 2
	done
	[[ ${1-} != -- ]] || shift
	(($#)) || die "name a command to run in the guest"
	# shellcheck disable=SC2034 # the caller reads it
	COMMAND=("$@")

	HOSTS=$(clean "$HOSTS") DRIVER=$(clean "$DRIVER") MTU=$(clean "$MTU")
	[[ $HOSTS == [0-8] ]] || die "--hosts is 0 to 8, not '$HOSTS'"
	[[ $DRIVER =~ ^(roxide|rxe)$ ]] || die "--driver is 'roxide' or 'rxe', not '$DRIVER'"
	if ! [[ $MTU =~ ^[1-9][0-9]{3,4}$ ]] || ((MTU < 1280 || MTU > 65535)); then
		die "--mtu is 1280 to 65535, not '$MTU'"
	fi
	[[ -d $DIR ]] || die "there is no folder $DIR"
	check_machine
	[[ -z $RESULTS ]] || mkdir -p -- "$RESULTS"
}
