// SPDX-License-Identifier: GPL-2.0
/* The kernel does not trust the rings that it shares with a process. */
#include <netinet/in.h> /* before the kernel's own, which would clash with it */
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <sys/wait.h>

#include "stress.h"

#define ROUNDS 12
#define DEPTH 7
#define MAX_RINGS 16

struct rings {
	int count;
	struct mapping ring[MAX_RINGS];
};

static struct rings find_rings(void)
{
	struct rings rings;

	rings.count = mapped_rings(rings.ring, MAX_RINGS);
	CHECK(rings.count <= MAX_RINGS);
	return rings;
}

static void unmap_rings(void)
{
	struct rings rings = find_rings();

	for (int i = 0; i < rings.count; i++)
		MUST(munmap(rings.ring[i].start, rings.ring[i].size));
}

static void scribble(const struct rings *rings)
{
	for (int i = 0; i < rings->count; i++) {
		struct rxe_queue_buf *header = (void *)rings->ring[i].start;
		uint32_t *words = (uint32_t *)header;

		for (int n = 0; n < 24; n++)
			words[below(rings->ring[i].size / sizeof(*words))] = awkward();
		header->producer_index = awkward();
		header->index_mask = awkward();
		header->log2_elem_size = awkward();
		if (one_in(4))
			header->consumer_index = awkward();
	}
}

/* The provider would itself follow the ruined headers, so go round it. */
static void ring_doorbell(struct end *end)
{
	struct ib_uverbs_post_send_resp response;
	struct {
		struct ib_uverbs_cmd_hdr header;
		uint64_t response;
		uint32_t qp_handle, wr_count, sge_count, wqe_size;
	} command = {
		.header = { IB_USER_VERBS_CMD_POST_SEND, sizeof(command) / 4, sizeof(response) / 4 },
		.response = (uintptr_t)&response,
		.qp_handle = end->qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};

	/* A ring that the kernel watches needs only time. Otherwise, refusing is as good as an error. */
	if (direct_qp_flags)
		usleep(3 * MSEC);
	else if (write(end->context->cmd_fd, &command, sizeof(command)) < 0)
		CHECK_EQ(errno, EINVAL);
}

static void scribble_one_round(const struct port *a_port, const struct port *b_port, int round)
{
	const enum ibv_qp_type types[] = { reliable_type, IBV_QPT_UC, IBV_QPT_UD };
	const bool is_xrc = types[0] == IBV_QPT_XRC_SEND, dm = !strcmp(getenv("MEMORY") ?: "", "device");
	struct rings rings;
	struct end a, b;

	unmap_rings();
	open_ends(&a, a_port, &b, b_port);
	/* Only the first half is registered, so the second half must not change. */
	MUST(ibv_dereg_mr(a.mr));
	MUST(ibv_dereg_mr(b.mr));
	a.mr = MADE(ibv_reg_mr(a.pd, a.buf, BUFFER / 2, FULL_ACCESS));
	b.mr = MADE(ibv_reg_mr(b.pd, b.buf, BUFFER / 2, FULL_ACCESS));
	/* A damaged entry may then read any address at all. */
	if (wants_implicit())
		a.mr = MADE(try_register_implicit(&a, IBV_ACCESS_REMOTE_READ));
	if (dm) {
		a.mr = register_dm(&a, MADE(try_alloc_dm(&a, SLOT)), 0, SLOT);
		b.mr = register_dm(&b, MADE(try_alloc_dm(&b, SLOT)), 0, SLOT);
	}
	if (round % 2)
		create_srq(&b, DEPTH);
	connect_ends(&a, &b, .type = types[is_xrc ? 0 : round % ARRAY_SIZE(types)], .depth = DEPTH);

	/* Fill the rings with valid entries, to be damaged and replayed. */
	for (int i = 0; i <= DEPTH; i++) {
		post_recv(&b, .local = dm ? NULL : b.buf);
		complete(&a, IBV_WR_SEND, .local = dm ? NULL : a.buf);
		expect_recv_status(&b, 0, IBV_WC_SUCCESS);
	}
	rings = find_rings();
	CHECK_EQ(rings.count, dm ? 8 + 2 : 8);
	for (int i = 0; i < 8; i++) {
		scribble(&rings);
		ring_doorbell(&a);
		ring_doorbell(&b);
	}

	MUST(ibv_destroy_qp(a.qp));
	MUST(ibv_destroy_qp(b.qp));
	MUST(memcmp(a.buf + BUFFER / 2, a.shadow + BUFFER / 2, BUFFER / 2));
	MUST(memcmp(b.buf + BUFFER / 2, b.shadow + BUFFER / 2, BUFFER / 2));
}

static pid_t start_scribbler(const struct port *a_port, const struct port *b_port)
{
	pid_t child = fork();

	CHECK(child >= 0);
	if (child)
		return child;

	drop_privileges();
	for (int round = 0; round < ROUNDS; round++)
		scribble_one_round(a_port, b_port, round);
	exit(EXIT_SUCCESS);
}

TEST(unprivileged_scribbler_harms_no_other_qp)
{
	pid_t scribbler;
	int status;

	skip_on_rxe(a, "rxe keeps its progress in the shared rings");
	skip_on_rxe(b, "rxe keeps its progress in the shared rings");
	connect_ends(a, b);
	scribbler = start_scribbler(a->port, b->port);
	do {
		transfer(a, IBV_WR_SEND, .length = LARGE);
		transfer(a, IBV_WR_RDMA_READ, .length = LARGE);
	} while (!waitpid(scribbler, &status, WNOHANG));
	CHECK_EQ(status, 0);
	transfer(b, IBV_WR_SEND, .length = LARGE);
}
