#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The verbs that roxide's provider adds, dma-bufs, and posting with no system
# call. The cases are in selftests/verbs.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

MEMORY_DOORBELL=1

begin_features
two_hosts roxide roxide
# The timestamps suite has the module that exports an unmappable dma-buf.
verbs "two devices" 4 a b {rereg,advice,dmabuf,lists,owner}.'*' '!dmabuf.unmappable*'
full verbs "ibv_modify_cq" 4 a b 'moderation.count_raises*' 'moderation.period_raises*' 'moderation.maxima*'
direct verbs "two devices" 4 a b {domains,doorbell}.'*'
direct verbs "one device" 4 a a 'doorbell.confined*'
QP_FLAGS=$MEMORY_DOORBELL full direct verbs "memory doorbell" 4 a b {state,rings,teardown}.'*'
direct verbs "two devices" 4 a b 'unplug.*'
finish
