// SPDX-License-Identifier: GPL-2.0
/*
 * Mistakes that break on a card, each with its correct twin. The caller puts the devices in strict
 * mode. A mistake must go wrong or be reported within three runs, and a twin must do neither.
 */
#include "inject.h"

#define RUNS 3
#define DEPTH 15

/* Runs the mistake, or else its twin, and says whether the program saw anything go wrong. */
typedef bool program(struct end *a, struct end *b, bool is_right);

enum outcome { GOES_WRONG = 1, IS_REPORTED = 2 };

static long reports(struct end *a, struct end *b)
{
	return counter(a, "misuse_reports") + (a->port->device == b->port->device ? 0 : counter(b, "misuse_reports"));
}

static int outcome_of(program *run, struct end *a, struct end *b, bool is_right)
{
	long before = reports(a, b);
	struct end c, d;
	bool went_wrong;

	open_ends(&c, a->port, &d, b->port);
	went_wrong = run(&c, &d, is_right);
	return (went_wrong ? GOES_WRONG : 0) | (reports(a, b) > before ? IS_REPORTED : 0);
}

static void try_both(program *run, struct end *a, struct end *b, int wanted, const char *line)
{
	int seen = 0;

	watch_log();
	note("the correct twin");
	CHECK_EQ(outcome_of(run, a, b, true), 0);
	note("the mistake");
	for (int i = 0; i < RUNS && (seen & wanted) != wanted; i++)
		seen |= outcome_of(run, a, b, false);
	CHECK_EQ(seen & wanted, wanted);
	if (line)
		expect_logged("*roxide: *: *\\[%d]: QP *: %s", getpid(), line);
}

#define MISTAKE(name, wanted, line)						\
	static program name##_program;						\
	TEST(name) { try_both(name##_program, a, b, wanted, line); }		\
	static bool name##_program(struct end *a, struct end *b, bool is_right)

static struct ibv_wc next_wc(struct ibv_cq *cq)
{
	long deadline = now() + PATIENCE;
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		CHECK(now() < deadline);
	return wc;
}

#define succeeds(cq) CHECK_EQ(next_wc(cq).status, IBV_WC_SUCCESS)

MISTAKE(send_buffer_changed_early, GOES_WRONG | IS_REPORTED,
	"misuse: the buffer of wr_id 0x7 (send of 61 bytes) was changed*: wait for its completion*")
{
	connect_ends(a, b);
	post_recv(b);
	post(a, IBV_WR_SEND, .id = 7);
	if (is_right)
		succeeds(a->scq);
	memset(a->buf, 0, SMALL);
	succeeds(b->rcq);
	return memcmp(b->buf, a->shadow, SMALL);
}

MISTAKE(read_buffer_used_early, GOES_WRONG, NULL)
{
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_READ);
	if (is_right)
		succeeds(a->scq);
	return memcmp(a->buf, b->buf, SMALL);
}

MISTAKE(cq_polled_once, GOES_WRONG, NULL)
{
	struct ibv_wc wc;

	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE);
	return is_right ? next_wc(a->scq).status : ibv_poll_cq(a->scq, 1, &wc) != 1;
}

/* Slowly, so that the queue is not merely full of requests that have yet to run. */
static bool posts_slowly(struct end *a, int count, int signal_every, bool polls)
{
	for (int i = 1; i <= count; i++) {
		bool is_signalled = signal_every && i % signal_every == 0;
		int error = try_post(a, WORK(a, .opcode = IBV_WR_RDMA_WRITE, .id = i,
					     .flags = is_signalled ? IBV_SEND_SIGNALED : 0));

		if (error) {
			CHECK_EQ(error, ENOMEM);
			return true;
		}
		if (is_signalled && polls)
			succeeds(a->scq);
		usleep(5 * MSEC);
	}
	usleep(200 * MSEC);
	return false;
}

MISTAKE(never_signalled, GOES_WRONG | IS_REPORTED,
	"misuse: none of the 15 requests up to wr_id 0xf is signalled*set IBV_SEND_SIGNALED*")
{
	connect_ends(a, b, .depth = DEPTH);
	return posts_slowly(a, 3 * DEPTH, is_right ? DEPTH : 0, true);
}

MISTAKE(posted_beyond_the_queue_with_no_poll, IS_REPORTED,
	"misuse: wr_id 0x1? (rdma_write *) was posted while all 15 slots were in use*poll first")
{
	connect_ends(a, b, .depth = DEPTH);
	return posts_slowly(a, DEPTH + 2, 1, is_right);
}

/* The stock provider has not told the kernel of the poll when the twin posts. */
MISTAKE(posted_beyond_the_queue_of_an_extended_cq, IS_REPORTED, NULL)
{
	a->scq = create_extended_cq(a, 64, 0);
	connect_ends(a, b, .depth = 1);
	post(a, IBV_WR_RDMA_WRITE);
	for (int i = 0; i < 3; i++) {
		if (is_right)
			WAIT_UNTIL(!start_poll(a->scq));
		else
			usleep(200 * MSEC);
		post(a, IBV_WR_RDMA_WRITE);
		if (is_right)
			ibv_end_poll(extended(a->scq));
	}
	return false;
}

MISTAKE(region_deregistered_early, GOES_WRONG,
	"wr_id 0x0 (rdma_write of 61 bytes): SGE 0 *L_Key * has been deregistered")
{
	struct ibv_mr *mr = register_buffer(a, 0);
	int status = 0;

	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .lkey = mr->lkey);
	if (is_right)
		status = next_wc(a->scq).status;
	MUST(ibv_dereg_mr(mr));
	return is_right ? status : next_wc(a->scq).status == IBV_WC_LOC_PROT_ERR;
}

MISTAKE(read_sent_on_with_no_fence, GOES_WRONG | IS_REPORTED,
	"misuse: wr_id 0x2 (send *) sends from the buffer that wr_id 0x1 (rdma_read *IBV_SEND_FENCE*")
{
	connect_ends(a, b);
	post_recv(b, .at = SLOT);
	post(a, IBV_WR_RDMA_READ, .id = 1, .flags = 0);
	post(a, IBV_WR_SEND, .id = 2, .flags = IBV_SEND_SIGNALED | (is_right ? IBV_SEND_FENCE : 0));
	succeeds(b->rcq);
	return memcmp(b->buf + SLOT, b->buf, SMALL);
}

/* Some of these WRITEs are still waiting when the READ fills their buffer. */
TEST(buffer_filled_by_a_fenced_read_is_no_misuse)
{
	long before = reports(a, b);

	connect_ends(a, b);
	for (int round = 0; round < 8; round++) {
		memset(b->buf, round, SMALL);
		post(a, IBV_WR_RDMA_READ, .flags = 0);
		post(a, IBV_WR_RDMA_WRITE, .remote = b->buf + SLOT, .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE);
		succeeds(a->scq);
		MUST(memcmp(b->buf + SLOT, b->buf, SMALL));
	}
	CHECK_EQ(reports(a, b), before);
	ignore_data(a, 0, SMALL);
	ignore_data(b, 0, SLOT + SMALL);
}

MISTAKE(write_announced_on_another_qp, GOES_WRONG, NULL)
{
	struct end c = *a, d = *b;

	connect_ends(a, b);
	connect_ends(&c, &d);
	post_recv(&d, .at = SLOT);
	post(a, IBV_WR_RDMA_WRITE);
	if (is_right)
		succeeds(a->scq);
	post(&c, IBV_WR_SEND, .length = 0);
	succeeds(b->rcq);
	return memcmp(b->buf, a->buf, SMALL);
}

/* Puts new pages in the second half of @end's buffer. The first half's key stays good. */
static void map_anew(struct end *end, bool is_right)
{
	uint8_t *half = end->buf + BUFFER / 2;

	MUST(munmap(half, BUFFER / 2));
	CHECK(mmap(half, BUFFER / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == half);
	complete(end, IBV_WR_RDMA_WRITE);
	complete(end->peer, IBV_WR_RDMA_WRITE);
	if (is_right)
		end->mr = register_buffer(end, FULL_ACCESS);
}

static bool sends_second_half(struct end *a, struct end *b, enum ibv_wr_opcode opcode)
{
	post_recv(b, .at = BUFFER / 2);
	complete(a, opcode, .at = BUFFER / 2);
	return memcmp(a->buf + BUFFER / 2, b->buf + BUFFER / 2, SMALL);
}

MISTAKE(source_mapped_anew, GOES_WRONG | IS_REPORTED, "misuse: wr_id 0x0 (send *) uses 61 bytes * unmapped after key *")
{
	connect_ends(a, b);
	map_anew(a, is_right);
	return sends_second_half(a, b, IBV_WR_SEND);
}

MISTAKE(receive_mapped_anew, GOES_WRONG | IS_REPORTED, "misuse: wr_id 0x0 (receive) uses 61 bytes * unmapped *")
{
	connect_ends(a, b);
	map_anew(b, is_right);
	return sends_second_half(a, b, IBV_WR_SEND);
}

MISTAKE(target_mapped_anew, GOES_WRONG | IS_REPORTED, "misuse: a request of the peer's uses 61 bytes * unmapped *")
{
	connect_ends(a, b);
	map_anew(b, is_right);
	return sends_second_half(a, b, IBV_WR_RDMA_WRITE);
}

MISTAKE(datagram_above_the_mtu, GOES_WRONG | IS_REPORTED, "misuse: * is longer than the port's MTU of *")
{
	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	post(a, IBV_WR_SEND, .length = path_mtu(a) + !is_right);
	return next_wc(a->scq).status == IBV_WC_LOC_LEN_ERR;
}

MISTAKE(read_with_no_initiator_depth, IS_REPORTED, "misuse: * max_rd_atomic of 0*")
{
	create_qp(a, .rd_atomic = is_right);
	create_qp(b);
	bring_up(a);
	bring_up(b);
	post(a, IBV_WR_RDMA_READ);
	return next_wc(a->scq).status;
}

MISTAKE(address_handle_destroyed_early, GOES_WRONG, "*its address handle has been destroyed*")
{
	int status = 0;

	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	post(a, IBV_WR_SEND);
	if (is_right)
		status = next_wc(a->scq).status;
	MUST(ibv_destroy_ah(a->ah));
	return is_right ? status : (int)next_wc(a->scq).status;
}

MISTAKE(cq_shrunk_early, GOES_WRONG, NULL)
{
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE);
	post(a, IBV_WR_RDMA_WRITE);
	for (int i = 0; is_right && i < 2; i++)
		succeeds(a->scq);
	return !ibv_resize_cq(a->scq, 1) && async_event(a, IBV_EVENT_CQ_ERR, a->scq, QUIET);
}

MISTAKE(opcode_of_a_failed_completion_trusted, GOES_WRONG, NULL)
{
	struct ibv_wc wc;

	connect_ends(a, b);
	post_recv(a, .id = 9);
	move_to(a, IBV_QPS_ERR);
	wc = next_wc(a->rcq);
	return is_right ? wc.wr_id != 9 : wc.opcode != IBV_WC_RECV;
}

/* The twin polls too, but in a region that keeps the order. */
MISTAKE(last_byte_polled_with_relaxed_ordering, GOES_WRONG, NULL)
{
	volatile uint8_t *last = b->buf + LARGE - 1;
	bool went_wrong = false;

	b->mr = register_buffer(b, FULL_ACCESS | (is_right ? 0 : IBV_ACCESS_RELAXED_ORDERING));
	connect_ends(a, b);
	for (int round = 1; round <= 50 && !went_wrong; round++) {
		memset(a->buf, round, LARGE);
		*last = 0;
		post(a, IBV_WR_RDMA_WRITE, .length = LARGE);
		for (long deadline = now() + PATIENCE; *last != round; )
			CHECK(now() < deadline);
		__sync_synchronize();
		went_wrong = *b->buf != round;
		succeeds(a->scq);
		MUST(memcmp(a->buf, b->buf, LARGE));
	}
	return went_wrong;
}

/* The order in which one WRITE on each of eight QPs completes. */
static uint32_t order_for(struct end *a, struct end *b, const char *seed)
{
	struct end from[8], to[8];
	uint32_t order = 0;

	MUST(write_attribute(a, "strict_seed", seed));
	open_ends(&from[0], a->port, &to[0], b->port);
	for (int i = 0; i < 8; i++) {
		from[i] = from[0];
		to[i] = to[0];
		connect_ends(&from[i], &to[i]);
	}
	for (int i = 0; i < 8; i++)
		post(&from[i], IBV_WR_RDMA_WRITE, .id = i);
	for (int i = 0; i < 8; i++)
		order = order << 4 | next_wc(from[0].scq).wr_id;
	return order;
}

/* It needs a clock that counts instructions, or the time between the posts would vary. */
TEST(seed_decides_the_order)
{
	uint32_t first = order_for(a, b, "7");

	CHECK(order_for(a, b, "8") != first);
	CHECK_EQ(order_for(a, b, " 0x7\r\n"), first);
	CHECK_EQ(write_attribute(a, "strict_seed", "seven"), EINVAL);
	MUST(write_attribute(a, "strict_seed", "1"));
}

TEST(kept_slots_come_back_when_it_is_turned_off)
{
	connect_ends(a, b, .depth = DEPTH);
	CHECK(!posts_slowly(a, DEPTH - 1, 0, false));
	MUST(write_attribute(a, "strict", "Off\n"));
	expect_text(read_attribute(a, "strict"), "0");
	CHECK(!posts_slowly(a, 2 * DEPTH, 0, false));
	expect_data(b, 0, SMALL);
	MUST(write_attribute(a, "strict", "1"));
	CHECK(posts_slowly(a, 2 * DEPTH, 0, false));
}
