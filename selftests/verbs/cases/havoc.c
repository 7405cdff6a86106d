// SPDX-License-Identifier: GPL-2.0
/* Busy connections whose parts are taken away by several threads, in any order. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "stress.h"

#define LIMIT (1000 * SECOND)
#define SIDES 6
#define WRECKERS 3
#define IN_FLIGHT 3
#define DATA 0x11
#define POISON 0xee

enum { SENT, RECEIVED };

/* One end of a connection. Even ones are on a's device, and odd ones on b's. */
static struct side {
	struct end end;
	/* Only keeps libibverbs' own structures from being freed while they are in use. */
	pthread_rwlock_t lock;
	struct work work;
	struct ibv_dm *dm;
	int pending[2];
	atomic_int successes, errors;
} sides[SIDES];

static pthread_t pumps[2];
static atomic_bool stopping;

static void pump_side(struct side *side)
{
	struct end *end = &side->end;
	struct work work = side->work;
	struct ibv_wc wc;

	if (!end->scq)
		return;
	while (ibv_poll_cq(end->scq, 1, &wc) == 1) {
		if (wc.wr_id > RECEIVED)
			fail("a completion has the id %#lx, which nothing posted", wc.wr_id);
		side->pending[wc.wr_id]--;
		if (wc.status != IBV_WC_SUCCESS)
			side->errors++;
		else if (wc.wr_id == SENT && side->successes++ % 4 == 0)
			ibv_req_notify_cq(end->scq, false);
	}
	if (!end->qp)
		return;

	work.id = RECEIVED;
	work.length = BUFFER;
	for (; side->pending[RECEIVED] < IN_FLIGHT; side->pending[RECEIVED]++)
		try_post_recv(end, &work);

	work.id = SENT;
	for (; side->pending[SENT] < IN_FLIGHT; side->pending[SENT]++) {
		work.opcode = any_of(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
				     IBV_WR_ATOMIC_FETCH_AND_ADD);
		work.length = any_of(SMALL, LARGE, BUFFER);
		side->errors += try_post(end, &work) != 0;
	}
}

static void *pump(void *first)
{
	while (!stopping) {
		for (struct side *side = first; side < sides + SIDES; side += 2) {
			pthread_rwlock_rdlock(&side->lock);
			pump_side(side);
			pthread_rwlock_unlock(&side->lock);
		}
		usleep(MSEC);
	}
	return NULL;
}

static void open_side(struct side *side, const struct end *model)
{
	struct end *end = &side->end;

	*side = (struct side){ .end = *model, .lock = PTHREAD_RWLOCK_INITIALIZER };
	end->scq = end->rcq = create_cq(end, 8 * IN_FLIGHT);
	end->xrcd = NULL;
	/* An XRC SRQ has its own way to go. */
	if (one_in(2) && reliable_type == IBV_QPT_RC)
		create_srq(end, 2 * IN_FLIGHT);
	end->buf = memset(map(BUFFER, MAP_PRIVATE), DATA, BUFFER);
	end->mr = register_buffer(end, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS |
				       (one_in(3) ? IBV_ACCESS_ON_DEMAND : 0));
	if (end->device.max_dm_size && one_in(3)) {
		MUST(ibv_dereg_mr(end->mr));
		side->dm = MADE(try_alloc_dm(end, BUFFER));
		end->mr = register_dm(end, side->dm, 0, BUFFER);
	}
}

static void start_load(struct end *a, struct end *b)
{
	for (int i = 0; i < SIDES; i += 2) {
		open_side(&sides[i], a);
		open_side(&sides[i + 1], b);
		connect_ends(&sides[i].end, &sides[i + 1].end, .timeout = SHORT_TIMEOUT + 3,
			     .retry_cnt = 5, .min_rnr_timer = 20);
	}
	for_each(side, sides) {
		side->work = *WORK(&side->end, .compare_add = 1, .srqn = srq_number(side->end.peer));
		if (side->dm)
			side->work.local = NULL;
		if (sides[(side - sides) ^ 1].dm)
			side->work.remote = NULL;
	}

	stopping = false;
	for (int i = 0; i < 2; i++)
		MUST(pthread_create(&pumps[i], NULL, pump, &sides[i]));
	for_each(side, sides)
		WAIT_UP_TO(3 * PATIENCE, side->successes >= IN_FLIGHT);
}

static void stop_load(void)
{
	stopping = true;
	for_each(thread, pumps)
		MUST(pthread_join(*thread, NULL));
}

static void force_state(struct side *side, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	pthread_rwlock_rdlock(&side->lock);
	/* A QP that has been reset cannot be put in error. */
	if (side->end.qp && ibv_modify_qp(side->end.qp, &attr, IBV_QP_STATE))
		CHECK(state == IBV_QPS_ERR && query_qp(&side->end).qp_state == IBV_QPS_RESET);
	pthread_rwlock_unlock(&side->lock);
}

static void reset_qp(struct side *side)
{
	force_state(side, IBV_QPS_RESET);
}

static void fail_qp(struct side *side)
{
	force_state(side, IBV_QPS_ERR);
}

static void destroy_qp(struct side *side)
{
	struct ibv_qp *qp;

	pthread_rwlock_wrlock(&side->lock);
	qp = side->end.qp;
	side->end.qp = NULL;
	pthread_rwlock_unlock(&side->lock);
	if (qp)
		MUST(ibv_destroy_qp(qp));
}

/* Nothing else ever holds this byte, so any write that comes later shows. */
static void deregister(struct side *side)
{
	MUST(ibv_dereg_mr(side->end.mr));
	memset(side->end.buf, POISON, BUFFER);
	if (side->dm)
		MUST(ibv_memcpy_to_dm(side->dm, 0, side->end.buf, BUFFER));
}

static void destroy_target(struct side *side)
{
	if (side->end.target)
		MUST(ibv_destroy_qp(side->end.target));
}

/* No QP holds it. */
static void destroy_xrc_srq(struct side *side)
{
	struct ibv_srq *srq;

	pthread_rwlock_wrlock(&side->lock);
	srq = side->end.xrc_srq;
	side->end.xrc_srq = NULL;
	pthread_rwlock_unlock(&side->lock);
	if (srq)
		MUST(ibv_destroy_srq(srq));
}

static bool is_gone(int error)
{
	CHECK(!error || error == EBUSY);
	return !error;
}

static bool try_destroy_cq(struct side *side)
{
	bool gone;

	pthread_rwlock_wrlock(&side->lock);
	gone = is_gone(ibv_destroy_cq(side->end.scq));
	if (gone)
		side->end.scq = NULL;
	pthread_rwlock_unlock(&side->lock);
	if (!gone) {
		destroy_qp(side);
		destroy_xrc_srq(side);
	}
	return gone;
}

static void destroy_cq(struct side *side)
{
	WAIT_UNTIL(try_destroy_cq(side));
}

static void destroy_srq(struct side *side)
{
	if (!side->end.srq || is_gone(ibv_destroy_srq(side->end.srq)))
		return;
	destroy_qp(side);
	WAIT_UNTIL(is_gone(ibv_destroy_srq(side->end.srq)));
}

static void (*const actions[])(struct side *) = {
	reset_qp, fail_qp, destroy_qp, deregister, destroy_cq, destroy_srq,
	destroy_target, destroy_xrc_srq,
};

static unsigned int order[SIDES * ARRAY_SIZE(actions)];
static atomic_uint next_step;

static void *wreck(void *unused)
{
	for (unsigned int step; (step = next_step++) < ARRAY_SIZE(order); ) {
		long start = now();

		actions[order[step] / SIDES](&sides[order[step] % SIDES]);
		CHECK(now() - start < PATIENCE);
	}
	return unused;
}

static void run_round(struct end *a, struct end *b)
{
	pthread_t wreckers[WRECKERS];

	for (unsigned int i = 0; i < ARRAY_SIZE(order); i++) {
		unsigned int other = below(i + 1);

		order[i] = order[other];
		order[other] = i;
	}
	next_step = 0;
	start_load(a, b);
	for_each(thread, wreckers)
		MUST(pthread_create(thread, NULL, wreck, NULL));
	for_each(thread, wreckers)
		MUST(pthread_join(*thread, NULL));
	stop_load();

	usleep(QUIET);
	for_each(side, sides) {
		uint8_t *buf = side->end.buf;

		if (side->dm) {
			MUST(ibv_memcpy_from_dm(buf, side->dm, 0, BUFFER));
			MUST(ibv_free_dm(side->dm));
		}
		if (side->end.xrcd)
			MUST(ibv_close_xrcd(side->end.xrcd));
		CHECK(buf[0] == POISON && !memcmp(buf, buf + 1, BUFFER - 1));
		MUST(munmap(buf, BUFFER));
	}
}

LONG_TEST(objects_go_in_any_order, LIMIT)
{
	long objects = count_objects(a) + count_objects(b);

	for (int round = 0; round < amount(4, 150); round++) {
		note("round %d", round);
		run_round(a, b);
		CHECK_EQ(count_objects(a) + count_objects(b), objects);
	}
}

/* Either keeps traffic steady, or makes and wrecks connections for ever. */
static void __attribute__((noreturn)) be_killed(struct end *a, struct end *b, bool steady, int ready)
{
	struct end c, d;

	open_ends(&c, a->port, &d, b->port);
	if (steady)
		start_load(&c, &d);
	CHECK_EQ(write(ready, "", 1), 1);
	if (steady)
		pause();
	for (;;)
		run_round(&c, &d);
}

LONG_TEST(killed_program_leaves_nothing_behind, LIMIT)
{
	int ready[2], status;
	long objects;
	char byte;

	connect_ends(a, b);
	objects = count_objects(a) + count_objects(b);
	MUST(pipe(ready));
	for (int round = 0; round < amount(3, 100); round++) {
		pid_t victim = fork();

		CHECK(victim >= 0);
		if (!victim) {
			srandom(random() + round);
			be_killed(a, b, round % 2 == 0, ready[1]);
		}
		CHECK(readable(ready[0], 6 * PATIENCE) && read(ready[0], &byte, 1) == 1);
		usleep(below(round % 2 ? SECOND : QUIET));
		MUST(kill(victim, SIGKILL));
		WAIT_UNTIL(waitpid(victim, &status, WNOHANG) == victim);
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		WAIT_UNTIL(count_objects(a) + count_objects(b) == objects);
		transfer(a, IBV_WR_SEND, .length = LARGE);
	}
}

/* Keeps control verbs in flight. Any of them may fail once the device is on its way out. */
static void *churn(void *model)
{
	while (!stopping) {
		struct end end = *(struct end *)model;
		struct ibv_mr *mr = ibv_reg_mr(end.pd, end.buf, BUFFER, FULL_ACCESS);
		struct ibv_qp_attr attr;

		if (try_create_qp(&end, QP_OPTIONS(.type = IBV_QPT_RC))) {
			for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
				ibv_modify_qp(end.qp, &attr, transition(&end, state, &attr));
			ibv_destroy_qp(end.qp);
		}
		if (mr)
			ibv_dereg_mr(mr);
		usleep(20 * MSEC);
	}
	return NULL;
}

/* The caller removes a's device, once this has made the file that READY names. */
LONG_TEST(program_outlives_its_device, LIMIT)
{
	pthread_t churner;

	start_load(a, b);
	MUST(pthread_create(&churner, NULL, churn, a));
	MUST(fclose(MADE(fopen(MADE(getenv("READY")), "w"))));

	CHECK(async_event(a, IBV_EVENT_DEVICE_FATAL, NULL, 6 * PATIENCE));
	/* The pumps only poll and post, and that must be enough to learn of it. */
	for_each(side, sides) {
		note("side %td", side - sides);
		WAIT_UP_TO(2 * PATIENCE, side->errors);
	}
	stop_load();
	MUST(pthread_join(churner, NULL));
	CHECK(!ibv_alloc_pd(a->context));
	MUST(ibv_close_device(a->context));
}
