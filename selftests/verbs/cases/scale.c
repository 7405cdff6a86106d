// SPDX-License-Identifier: GPL-2.0
/*
 * Many objects at once. Each case runs at a tenth of its size and then in full,
 * and compares what one object costs. The quick form is a tenth of the long one.
 */
#include <rdma/rdma_cma.h>

#include "stress.h"

#define LIMIT (1000 * SECOND)
#define MIB (1L << 20)
/* How far the kernel's memory moves by itself, as its caches fill and drain. */
#define NOISE (2 * MIB)

static long baseline, peak;

enum phase { MAKING, USING, DESTROYING, PHASES };

static struct laps {
	long times[100000];
	size_t count;
} laps[PHASES];

/* Times one step. Their median ignores the moments at which the machine was busy. */
#define TIMED(phase, step) do {							\
	long start_ = now();							\
										\
	step;									\
	laps[phase].times[laps[phase].count++] = now() - start_;		\
} while (0)

/* What a phase has taken since it was last asked, for each of @objects. */
static long take_cost(enum phase phase, long objects)
{
	size_t count = laps[phase].count;

	laps[phase].count = 0;
	return count ? median(laps[phase].times, count) * count / objects : 0;
}

/* For a workload to call when all its objects exist. */
static void mark_peak(void)
{
	peak = kernel_memory() - baseline;
}

/* A workload makes @count objects, uses every one, and destroys them. */
static void compare_sizes(struct end *a, const char *object, long full,
			  void (*workload)(struct end *a, struct end *b, long count))
{
	const long counts[] = { amount(full / 100, full / 10), amount(full / 10, full) };
	long costs[2][PHASES], memory[2], objects;

	workload(a, a->peer, 2);
	memset(laps, 0, sizeof(laps));
	objects = count_objects(a) + count_objects(a->peer);
	/* What earlier cases destroyed is freed after a grace period. */
	usleep(SECOND / 2);
	baseline = kernel_memory();
	for (int i = 0; i < 2; i++) {
		long start = now();

		workload(a, a->peer, counts[i]);
		for (enum phase phase = 0; phase < PHASES; phase++)
			costs[i][phase] = take_cost(phase, counts[i]);
		memory[i] = peak;
		printf("# %ld %s in %ld ms. Each: %ld bytes; %ld us to make, %ld to use, %ld to destroy\n",
		       counts[i], object, (now() - start) / MSEC, memory[i] / counts[i],
		       costs[i][MAKING], costs[i][USING], costs[i][DESTROYING]);
		WAIT_UNTIL(count_objects(a) + count_objects(a->peer) == objects);
	}

	if (!access("/sys/kernel/debug/kmemleak", F_OK))
		skip("it ran, but this kernel's checkers hide what an object costs");
	note("%ld bytes, then %ld", memory[0], memory[1]);
	CHECK(memory[1] <= 12 * (memory[0] + NOISE));
	WAIT_UP_TO(3 * PATIENCE, kernel_memory() - baseline < memory[1] / 10 + NOISE);
	/* A cost that grew with the count would be tenfold. The quick form is too short to time. */
	for (enum phase phase = 0; soaking() && phase < PHASES; phase++)
		CHECK(costs[1][phase] <= 3 * costs[0][phase]);
}

static struct ibv_wc next_success(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	WAIT_UP_TO(3 * PATIENCE, ibv_poll_cq(cq, 1, &wc));
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	return wc;
}

/* Half of them are at each end, and each pair has a word of the buffers to itself. */
static void many_qps(struct end *a, struct end *b, long count)
{
	const long pairs = count / 2;
	struct ibv_qp *(*qps)[2] = MADE(calloc(pairs, sizeof(*qps)));
	struct end ends[] = { *a, *b };

	for_each(end, ends)
		end->scq = end->rcq = create_cq(end, pairs);
	for (long i = 0; i < pairs; i++) {
		TIMED(MAKING, connect_ends(&ends[0], &ends[1], .depth = 1, .timeout = 20));
		qps[i][0] = ends[0].qp;
		qps[i][1] = ends[1].qp;
	}

	for (int side = 0; side < 2; side++) {
		struct end *from = &ends[side], *to = from->peer;

		scramble(from);
		for (long i = 0; i < pairs; i++) {
			from->qp = qps[i][side];
			to->qp = qps[i][!side];
			post_recv(to, .id = i, .at = 8 * i, .length = 8);
			TIMED(USING, post(from, IBV_WR_SEND, .at = 8 * i, .length = 8));
		}
		for (long i = 0; i < pairs; i++) {
			struct ibv_wc wc = next_success(to->rcq);

			CHECK_EQ(wc.qp_num, qps[wc.wr_id][!side]->qp_num);
			next_success(from->scq);
		}
		expect_data(to, 0, 8 * pairs);
	}

	mark_peak();
	for (long i = 0; i < count; i++)
		TIMED(DESTROYING, MUST(ibv_destroy_qp(qps[i / 2][i % 2])));
	for_each(end, ends)
		MUST(ibv_destroy_cq(end->scq));
	free(qps);
}

LONG_TEST(connected_qps, LIMIT)
{
	compare_sizes(a, "QPs", 10000, many_qps);
}

/* Each is one byte of b's buffer, which a writes through its key. */
static void many_regions(struct end *a, struct end *b, long count)
{
	struct ibv_mr **regions = MADE(calloc(count, sizeof(*regions)));

	for (long i = 0; i < count; i++)
		TIMED(MAKING, regions[i] = MADE(ibv_reg_mr(b->pd, b->buf + i, 1, FULL_ACCESS)));
	mark_peak();
	scramble(a);
	for (long i = 0; i < count; i++) {
		TIMED(USING, post(a, IBV_WR_RDMA_WRITE, .at = i, .length = 1, .rkey = regions[i]->rkey));
		next_success(a->scq);
	}
	expect_data(b, 0, count);
	for (long i = 0; i < count; i++)
		TIMED(DESTROYING, MUST(ibv_dereg_mr(regions[i])));
	free(regions);
}

LONG_TEST(regions, LIMIT)
{
	connect_ends(a, b);
	compare_sizes(a, "regions", 100000, many_regions);
}

/* An end that has moved to librdmacm's context. */
static struct host {
	struct end end;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *bound;
} client, server;

static void open_host(struct host *host, const struct end *model, struct host *peer)
{
	struct sockaddr_in address = { .sin_family = AF_INET };
	struct end *end = &host->end;

	CHECK(is_ipv4(model));
	memcpy(&address.sin_addr, model->gid.raw + 12, sizeof(address.sin_addr));
	enter_netns(model);
	host->channel = MADE(rdma_create_event_channel());
	MUST(rdma_create_id(host->channel, &host->bound, NULL, RDMA_PS_TCP));
	MUST(rdma_bind_addr(host->bound, (struct sockaddr *)&address));

	*end = *model;
	end->peer = &peer->end;
	end->context = host->bound->verbs;
	end->channel = NULL;
	end->pd = MADE(ibv_alloc_pd(end->context));
	end->scq = end->rcq = create_cq(end, 4);
	end->mr = register_buffer(end, FULL_ACCESS);
}

static struct rdma_cm_id *expect_cm_event(struct host *host, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK(readable(host->channel->fd, 3 * PATIENCE));
	MUST(rdma_get_cm_event(host->channel, &event));
	CHECK_EQ(event->event, type);
	id = event->id;
	MUST(rdma_ack_cm_event(event));
	return id;
}

static void give_qp(struct host *host, struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .send_cq = host->end.scq, .recv_cq = host->end.rcq,
		.cap = { 1, 1, 1, 1, 0 },
	};

	MUST(rdma_create_qp(id, host->end.pd, &init));
	host->end.qp = id->qp;
}

static void make_connection(struct rdma_cm_id *ids[2])
{
	MUST(rdma_create_id(client.channel, &ids[0], NULL, RDMA_PS_TCP));
	MUST(rdma_resolve_addr(ids[0], NULL, rdma_get_local_addr(server.bound), PATIENCE / MSEC));
	expect_cm_event(&client, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(rdma_resolve_route(ids[0], PATIENCE / MSEC));
	expect_cm_event(&client, RDMA_CM_EVENT_ROUTE_RESOLVED);
	give_qp(&client, ids[0]);
	MUST(rdma_connect(ids[0], NULL));
	ids[1] = expect_cm_event(&server, RDMA_CM_EVENT_CONNECT_REQUEST);
	give_qp(&server, ids[1]);
	MUST(rdma_accept(ids[1], NULL));
	expect_cm_event(&client, RDMA_CM_EVENT_ESTABLISHED);
	expect_cm_event(&server, RDMA_CM_EVENT_ESTABLISHED);
	TIMED(USING, transfer(&client.end, IBV_WR_SEND));
}

static void drop_connection(struct rdma_cm_id *ids[2])
{
	MUST(rdma_disconnect(ids[0]));
	expect_cm_event(&server, RDMA_CM_EVENT_DISCONNECTED);
	MUST(rdma_disconnect(ids[1]));
	expect_cm_event(&client, RDMA_CM_EVENT_DISCONNECTED);
	for (int i = 0; i < 2; i++) {
		rdma_destroy_qp(ids[i]);
		MUST(rdma_destroy_id(ids[i]));
	}
}

static void many_connections(struct end *a __attribute__((unused)),
			     struct end *b __attribute__((unused)), long count)
{
	struct rdma_cm_id *(*ids)[2] = MADE(calloc(count, sizeof(*ids)));

	for (long i = 0; i < count; i++)
		TIMED(MAKING, make_connection(ids[i]));
	mark_peak();
	for (long i = 0; i < count; i++)
		TIMED(DESTROYING, drop_connection(ids[i]));
	free(ids);
}

LONG_TEST(rdma_cm_connections, LIMIT)
{
	open_host(&server, b, &client);
	MUST(rdma_listen(server.bound, 1));
	open_host(&client, a, &server);
	compare_sizes(a, "connections", 1000, many_connections);
}

/* The message is PIECES views of one region, so that 2 GiB fits in the guest. */
#define PIECES 32
#define PIECE (64 * MIB)

static struct ibv_mr *source, *sink;

static void send_and_watch_memory(struct end *a, struct ibv_sge pieces[PIECES])
{
	post(a, IBV_WR_SEND, .sges = pieces, .num_sge = PIECES);
	mark_peak();
	while (!cq_event(a->scq, 100 * MSEC))
		if (kernel_memory() - baseline > peak)
			mark_peak();
}

static void one_message(struct end *a, struct end *b, long mib)
{
	const uint32_t piece = mib * MIB / PIECES;
	struct ibv_sge from[PIECES], to[PIECES];

	for (int i = 0; i < PIECES; i++) {
		from[i] = (struct ibv_sge){ (uintptr_t)source->addr, piece, source->lkey };
		to[i] = (struct ibv_sge){ (uintptr_t)sink->addr, piece, sink->lkey };
	}
	randomise(source->addr, piece);
	post_recv(b, .sges = to, .num_sge = PIECES);
	MUST(ibv_req_notify_cq(a->scq, false));
	TIMED(USING, send_and_watch_memory(a, from));
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, piece * PIECES);
	MUST(memcmp(sink->addr, source->addr, piece));
}

LONG_TEST(message, LIMIT)
{
	const size_t size = amount(PIECE / 8, PIECE);

	source = MADE(ibv_reg_mr(a->pd, map(size, MAP_PRIVATE), size, FULL_ACCESS));
	sink = MADE(ibv_reg_mr(b->pd, map(size, MAP_PRIVATE), size, FULL_ACCESS));
	connect_ends(a, b, .sges = PIECES, .timeout = 20);
	compare_sizes(a, "MiB", 2048, one_message);
}
