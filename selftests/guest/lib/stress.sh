# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the suites that have a quick form, and with SOAK=1 a long one. SEED picks
# their random choices.

# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

export SEED=${SEED:-1} SOAK=${SOAK:-0}

# amount QUICK LONG
amount() {
	echo $((SOAK == 1 ? $2 : $1))
}

begin_seeded() {
	begin
	echo "# SEED=$SEED SOAK=$SOAK"
	RANDOM=$SEED
}

# tune FILE VALUE: until the suite ends.
tune() {
	defer write_to "$1" "$(<"$1")"
	write_to "$1" "$2"
}

write_to() {
	echo "$2" >"$1"
}

# shuffle ARRAY
shuffle() {
	local -n items=$1
	local i other held

	for ((i = ${#items[@]} - 1; i > 0; i--)); do
		other=$((RANDOM % (i + 1)))
		held=${items[i]} items[i]=${items[other]} items[other]=$held
	done
}

# at_once COMMAND-LINE...: starts them in this order, moments apart, and each
# must return in good time. It may fail, as another may have got there first.
at_once() {
	local line
	local -A jobs

	for line; do
		{ eval "$line" || true; } &
		jobs[$line]=$!
		nap "0.$((RANDOM % 3))$((RANDOM % 10))"
	done
	for line; do
		PATIENCE=60 eventually has_returned "$line"
	done
}

has_returned() {
	! kill -0 "${jobs[$1]}" 2>/dev/null
}
