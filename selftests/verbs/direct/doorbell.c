// SPDX-License-Identifier: GPL-2.0
/* Posting and polling with no system call. */
#include "direct.h"

#define DEPTH 3
#define ROUNDS 10
#define PER_CONTEXT 16
#define PER_DEVICE 256

static const struct step {
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completes_as;
	uint32_t length;
} steps[] = {
	{ IBV_WR_SEND, IBV_WC_SEND, LARGE },
	{ IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, LARGE },
	{ IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, LARGE },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, sizeof(uint64_t) },
};

struct request {
	struct end *from;
	struct queues near, far;
	const struct step *step;
	uint64_t id;
	struct roxidedv_cqe sent, received;
};

static void run_request(void *argument)
{
	struct request *request = argument;
	struct end *to = request->from->peer;
	bool is_send = request->step->opcode == IBV_WR_SEND;

	if (is_send) {
		roxidedv_fill_recv(roxidedv_free_entry(&request->far.receive, 0), request->id,
				   to->mr->lkey, (uintptr_t)to->buf, SLOT);
		roxidedv_ring_doorbell(&request->far.receive, 1);
	}
	post_directly(request->from, &request->near.send, request->step->opcode, request->id,
		      request->step->length);
	request->sent = take_cqe(&request->near.sent);
	if (is_send)
		request->received = take_cqe(&request->far.received);
}

static void expect_cqe(const struct roxidedv_cqe *cqe, struct end *end, uint64_t id, uint32_t opcode)
{
	CHECK_EQ(cqe->status, IBV_WC_SUCCESS);
	CHECK_EQ(cqe->wr_id, id);
	CHECK_EQ(cqe->opcode, opcode);
	CHECK_EQ(cqe->qp_num, end->qp->qp_num);
}

/* The rings are small, so each goes round several times. */
TEST(confined_thread_sends_receives_writes_reads_and_adds)
{
	struct request request = { .from = a };

	a->scq = create_cq(a, DEPTH);
	b->rcq = create_cq(b, DEPTH);
	watch_new_qps();
	connect_ends(a, b, .depth = DEPTH);
	request.near = queues_of(a);
	request.far = queues_of(b);
	for (; request.id < ROUNDS * ARRAY_SIZE(steps); request.id++) {
		const struct step *step = request.step = &steps[request.id % ARRAY_SIZE(steps)];
		bool fetches = step->completes_as >= IBV_WC_RDMA_READ;

		note("request %lu", request.id);
		scramble(fetches ? b : a);
		CHECK(runs_without_system_calls(run_request, &request));
		expect_cqe(&request.sent, a, request.id, step->completes_as);
		expect_data(fetches ? a : b, 0, step->length);
		if (step->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
			expect_word(b, 0, *(uint64_t *)b->shadow + 1);
		if (step->opcode == IBV_WR_SEND) {
			expect_cqe(&request.received, b, request.id, IBV_WC_RECV);
			CHECK_EQ(request.received.byte_len, LARGE);
		}
	}
}

static void post_by_verbs(void *end)
{
	try_post(end, WORK((struct end *)end, .opcode = IBV_WR_RDMA_WRITE));
}

TEST(ordinary_verbs_post_with_no_system_call_too)
{
	connect_ends(a, b);
	CHECK(!runs_without_system_calls(post_by_verbs, a));

	watch_new_qps();
	connect_ends(a, b);
	CHECK(runs_without_system_calls(post_by_verbs, a));
	expect_done(a, 0, IBV_WC_RDMA_WRITE);
	expect_data(b, 0, SMALL);
}

TEST(qp_that_did_not_ask_is_not_watched)
{
	struct queues queues;

	connect_ends(a, b);
	queues = queues_of(a);
	CHECK(post_directly(a, &queues.send, IBV_WR_RDMA_WRITE, 1, SMALL));
	expect_no_completion(a->scq);
	post(a, IBV_WR_RDMA_WRITE, .id = 2, .length = 0);
	expect_done(a, 1, IBV_WC_RDMA_WRITE);
	CHECK_EQ(take_cqe(&queues.sent).wr_id, 2);
	expect_data(b, 0, SMALL);
}

TEST(full_ring_has_no_free_entry_and_drains_in_order)
{
	struct queues queues;
	uint32_t posted = 0;

	watch_new_qps();
	connect_ends(a, b, .depth = DEPTH);
	queues = queues_of(a);
	/* With no receive, the first waits and the rest wait behind it. */
	while (post_directly(a, &queues.send, IBV_WR_SEND, posted, 0))
		CHECK(++posted < queues.send.slots);
	CHECK_EQ(posted, queues.send.slots - 1);
	for (uint32_t id = 0; id < posted; id++) {
		post_recv(b);
		CHECK_EQ(take_cqe(&queues.sent).wr_id, id);
		CHECK(roxidedv_free_entry(&queues.send, id));
	}
}

TEST(datagram_is_addressed_by_number_and_may_be_inline)
{
	struct roxidedv_send_entry *entry;
	struct queues queues;

	watch_new_qps();
	connect_ends(a, b, .type = IBV_QPT_UD);
	queues = queues_of(a);
	post_recv(b);
	entry = MADE(roxidedv_free_entry(&queues.send, 0));
	*entry = (struct roxidedv_send_entry){
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.ud = { .remote_qpn = b->qp->qp_num, .remote_qkey = QKEY },
		.length = SMALL,
	};
	MUST(roxidedv_get_ah_number(a->ah, &entry->ud.ah_number));
	memcpy(entry->sge, a->buf, SMALL);
	roxidedv_ring_doorbell(&queues.send, 1);
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, GRH + SMALL);
	ignore_data(b, 0, GRH);
	expect_bytes(b, GRH, a->shadow, SMALL);
}

TEST(bad_entry_fails_and_later_ones_are_flushed)
{
	struct queues queues;

	watch_new_qps();
	connect_ends(a, b);
	queues = queues_of(a);
	a->mr->lkey ^= 1;
	CHECK(post_directly(a, &queues.send, IBV_WR_RDMA_WRITE, 0, SMALL));
	CHECK_EQ(take_cqe(&queues.sent).status, IBV_WC_LOC_PROT_ERR);
	a->mr->lkey ^= 1;
	WAIT_UNTIL(*(volatile uint32_t *)queues.send.state == IBV_QPS_ERR);
	CHECK(post_directly(a, &queues.send, IBV_WR_RDMA_WRITE, 1, SMALL));
	CHECK_EQ(take_cqe(&queues.sent).status, IBV_WC_WR_FLUSH_ERR);
}

static struct end another_context(const struct end *end)
{
	struct end other = { .port = end->port };

	other.context = MADE(ibv_open_device(end->port->device));
	other.pd = MADE(ibv_alloc_pd(other.context));
	other.scq = other.rcq = create_cq(&other, 1);
	return other;
}

TEST(watched_qps_are_limited_for_each_context_and_device)
{
	struct ibv_qp *last = NULL;
	struct end end;

	watch_new_qps();
	for (int made = 0; made < PER_DEVICE; made += PER_CONTEXT) {
		end = another_context(a);
		for (int i = 0; i < PER_CONTEXT; i++)
			last = create_qp(&end, .depth = 1);
		REFUSED(try_create_qp(&end, QP_OPTIONS()), ENOMEM);
	}
	REFUSED(try_create_qp(a, QP_OPTIONS()), ENOMEM);
	MUST(ibv_destroy_qp(last));
	create_qp(&end);
	direct_qp_flags = 0;
	create_qp(&end);
}
