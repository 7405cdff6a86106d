// SPDX-License-Identifier: GPL-2.0
/* Benchmarks of messages with and without a feature, for bench/extensions.sh. The two variants alternate. */
#include "direct.h"

#define SIZE 64
#define DEPTH 31
#define ROUNDS 5
#define MESSAGES 1000
#define LONG_SIZE 65536

/* Takes what has completed, and reads both stamps of each if the CQ has them. */
static int take_all(struct ibv_cq *plain, bool stamped)
{
	struct ibv_cq_ex *cq = extended(plain);
	int taken = 0;

	if (start_poll(cq))
		return 0;
	do {
		if (cq->status != IBV_WC_SUCCESS)
			fail("a request ended in '%s'", ibv_wc_status_str(cq->status));
		if (stamped && !(ibv_wc_read_completion_ts(cq) && ibv_wc_read_completion_wallclock_ns(cq)))
			fail("a completion has no stamp");
		taken++;
	} while (!ibv_next_poll(cq));
	ibv_end_poll(cq);
	return taken;
}

struct rival {
	struct end a, b;
	bool stamped;
	/* Whether the regions are zero-based. */
	bool is_on_dm;
	long times[ROUNDS];
};

struct load {
	enum ibv_wr_opcode opcode;
	uint32_t size;
	int depth;
};

#define SENDS(depth) ((struct load){ IBV_WR_SEND, SIZE, depth })

/* Nanoseconds for each request. Each has a doorbell and a completion, and so has a SEND's receive. */
static long time_requests(struct rival *rival, struct load load)
{
	struct end *a = &rival->a, *b = &rival->b;
	const int count = load.size > SIZE ? MESSAGES / 10 : MESSAGES;
	const int receives = load.opcode == IBV_WR_SEND ? count : 0;
	struct ibv_sge near = { rival->is_on_dm ? 0 : (uintptr_t)a->buf, load.size, a->mr->lkey };
	struct ibv_sge far = { rival->is_on_dm ? 0 : (uintptr_t)b->buf, load.size, b->mr->lkey };
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &far, .num_sge = 1 };
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &near, .num_sge = 1, .opcode = load.opcode, .send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { far.addr, b->mr->rkey }, .qp_type.xrc.remote_srqn = srq_number(b),
	};
	long start = nanoseconds(CLOCK_MONOTONIC);

	for (int posted = 0, sent = 0, received = 0; sent < count || received < receives; ) {
		for (; posted < count && posted - sent < load.depth; posted++) {
			if (receives && (b->xrc_srq ? ibv_post_srq_recv(b->xrc_srq, &receive, &bad_receive) :
						      ibv_post_recv(b->qp, &receive, &bad_receive)))
				fail("cannot post a receive");
			if (ibv_post_send(a->qp, &send, &bad_send))
				fail("cannot post");
		}
		sent += take_all(a->scq, rival->stamped);
		received += take_all(b->rcq, rival->stamped);
	}
	return (nanoseconds(CLOCK_MONOTONIC) - start) / count;
}

static void enter(struct rival *rival, struct end *a, struct end *b, bool stamped)
{
	*rival = (struct rival){ .a = *a, .b = *b, .stamped = stamped };
	rival->a.scq = create_extended_cq(a, 4 * DEPTH, stamped ? BOTH_STAMPS : 0);
	rival->b.rcq = create_extended_cq(b, 4 * DEPTH, stamped ? BOTH_STAMPS : 0);
	connect_ends(&rival->a, &rival->b, .depth = DEPTH);
}

static void compare(const char *name, struct rival *without, struct rival *with, struct load load)
{
	for (int round = 0; round < ROUNDS; round++) {
		without->times[round] = time_requests(without, load);
		with->times[round] = time_requests(with, load);
	}
	printf("# figure %s %ld %ld\n", name, median(without->times, ROUNDS), median(with->times, ROUNDS));
}

LONG_TEST(of_timestamps, 300 * SECOND)
{
	struct rival plain, stamped;

	enter(&plain, a, b, false);
	enter(&stamped, a, b, true);
	compare("timestamps", &plain, &stamped, SENDS(DEPTH));
	expect_data(b, 0, SIZE);
}

LONG_TEST(of_the_memory_doorbell, 300 * SECOND)
{
	struct rival ordinary, watched;

	enter(&ordinary, a, b, false);
	watch_new_qps();
	enter(&watched, a, b, false);
	compare("memory_doorbell_1_in_flight", &ordinary, &watched, SENDS(1));
	compare("memory_doorbell_31_in_flight", &ordinary, &watched, SENDS(DEPTH));
	expect_data(b, 0, SIZE);
}

/* @with has had its regions or its QPs replaced. */
static void compare_loads(const char *feature, struct rival *without, struct rival *with)
{
	const struct {
		const char *name;
		struct load load;
	} loads[] = {
		{ "send_1_in_flight", SENDS(1) },
		{ "send", SENDS(DEPTH) },
		{ "send_64k", { IBV_WR_SEND, LONG_SIZE, DEPTH } },
		{ "write_64k", { IBV_WR_RDMA_WRITE, LONG_SIZE, DEPTH } },
		{ "read_64k", { IBV_WR_RDMA_READ, LONG_SIZE, DEPTH } },
	};
	char name[64];

	for_each(each, loads) {
		snprintf(name, sizeof(name), "%s_%s", feature, each->name);
		compare(name, without, with, each->load);
	}
	expect_data(&without->b, 0, LONG_SIZE);
}

LONG_TEST(of_xrc, 300 * SECOND)
{
	struct rival rc, xrc;

	enter(&rc, a, b, false);
	enter(&xrc, a, b, false);
	connect_ends(&xrc.a, &xrc.b, .type = IBV_QPT_XRC_SEND, .depth = DEPTH);
	compare_loads("xrc", &rc, &xrc);
}

LONG_TEST(of_device_memory, 300 * SECOND)
{
	struct rival pinned, device;

	enter(&pinned, a, b, false);
	enter(&device, a, b, false);
	device.a.mr = register_dm(a, MADE(try_alloc_dm(a, LONG_SIZE)), 0, LONG_SIZE);
	device.b.mr = register_dm(b, MADE(try_alloc_dm(b, LONG_SIZE)), 0, LONG_SIZE);
	device.is_on_dm = true;
	compare_loads("dm", &pinned, &device);
}

/* The median leaves out the round that pages the buffers in. */
LONG_TEST(of_implicit_paging, 300 * SECOND)
{
	struct rival pinned, implicit;

	enter(&pinned, a, b, false);
	enter(&implicit, a, b, false);
	implicit.a.mr = MADE(try_register_implicit(a, ON_DEMAND));
	implicit.b.mr = MADE(try_register_implicit(b, ON_DEMAND));
	compare_loads("implicit", &pinned, &implicit);
}
