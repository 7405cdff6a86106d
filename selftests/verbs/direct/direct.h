/* SPDX-License-Identifier: GPL-2.0 */
/* What the cases on the direct verbs share. */
#ifndef DIRECT_H
#define DIRECT_H

#include <infiniband/roxidedv.h>

#include "fixture.h"

/* All that an agent which only reads and writes memory knows of an end. */
struct queues {
	struct roxidedv_ring send, receive, sent, received;
};

struct queues queues_of(struct end *end);
/* Fills in and posts one request on the first @length bytes of both ends' buffers. */
bool post_directly(struct end *end, const struct roxidedv_ring *send, enum ibv_wr_opcode opcode,
		   uint64_t id, uint32_t length);
/* Spins until there is a completion. */
struct roxidedv_cqe take_cqe(const struct roxidedv_ring *cq);

/* QPs that are made afterwards have a memory doorbell. */
#define watch_new_qps() (direct_qp_flags = ROXIDEDV_QP_MEMORY_DOORBELL)

#endif
