// SPDX-License-Identifier: GPL-2.0
/* What XRC has beyond RC. With TRANSPORT=xrc, the cases for RC run over XRC too. */

#include <fcntl.h>
#include <sys/wait.h>

#include "inject.h"
#include "stress.h"

#define connect_xrc(a, b, ...) connect_ends(a, b, .type = IBV_QPT_XRC_SEND, __VA_ARGS__)

/* What another process would have in @model's XRC domain: its own PD, buffer, CQ and SRQ. */
static void add_receiver(struct end *end, const struct end *model)
{
	*end = *model;
	end->pd = MADE(ibv_alloc_pd(end->context));
	end->rcq = create_cq(end, 16);
	end->shadow = map(BUFFER, MAP_PRIVATE);
	use_buffer(end, map(BUFFER, MAP_PRIVATE), FULL_ACCESS);
	MADE(try_create_xrc_srq(end, 8, 1));
}

static struct ibv_qp *try_open_qp(struct end *end, uint32_t number)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = number,
		.xrcd = end->xrcd,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(end->context, &attr);
}

static int new_file(void)
{
	return fileno(MADE(tmpfile()));
}

static void expect_invalid_request(struct end *from)
{
	expect_send_status(from, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_event(from->peer, IBV_EVENT_QP_REQ_ERR, from->peer->target);
}

TEST(each_request_of_a_batch_reaches_its_own_srq)
{
	struct end other, *receivers[] = { b, &other };
	struct ibv_qp_ex *qp;

	connect_xrc(a, b, .send_ops = IBV_QP_EX_WITH_SEND);
	add_receiver(&other, b);
	qp = start_work(a);
	for (int i = 0; i < SLOTS; i++) {
		post_recv(receivers[i % 2], .id = i, .at = i * SLOT);
		ibv_wr_send(qp);
		ibv_wr_set_xrc_srqn(qp, srq_number(receivers[i % 2]));
		ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf + i * SLOT, i < 5 ? SMALL : LARGE);
	}
	MUST(ibv_wr_complete(qp));
	for (int i = 0; i < SLOTS; i++) {
		expect_done(a, 0, IBV_WC_SEND);
		expect_recv(receivers[i % 2], i, i < 5 ? SMALL : LARGE);
		expect_data(receivers[i % 2], i * SLOT, i < 5 ? SMALL : LARGE);
	}
	expect_untouched(&other);
}

TEST(reads_under_way_each_keep_the_pd_of_their_srq)
{
	struct end other, *sources[] = { b, &other };

	connect_xrc(a, b);
	add_receiver(&other, b);
	scramble(&other);
	for (int i = 0; i < SLOTS; i++) {
		a->peer = sources[i % 2];
		post(a, IBV_WR_RDMA_READ, .id = i, .at = i * SLOT, .length = LARGE);
	}
	for (int i = 0; i < SLOTS; i++) {
		expect_done(a, i, IBV_WC_RDMA_READ);
		expect_bytes(a, i * SLOT, sources[i % 2]->shadow + i * SLOT, LARGE);
	}
}

TEST(key_is_valid_only_through_an_srq_of_its_pd)
{
	struct end other;

	connect_xrc(a, b);
	add_receiver(&other, b);
	post(a, IBV_WR_RDMA_WRITE, .srqn = srq_number(&other));
	expect_access_error(a);
}

TEST(flush_and_atomic_write_name_an_srq_too)
{
	const uint64_t word = 0x1122334455667788;
	struct ibv_qp_ex *qp;

	b->mr = register_buffer(b, FULL_ACCESS | IBV_ACCESS_FLUSH_GLOBAL);
	connect_xrc(a, b, .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH,
		    .access = REMOTE_ACCESS | IBV_ACCESS_FLUSH_GLOBAL);
	qp = start_work(a);
	ibv_wr_atomic_write(qp, b->mr->rkey, (uintptr_t)b->buf, &word);
	ibv_wr_set_xrc_srqn(qp, srq_number(b));
	ibv_wr_flush(qp, b->mr->rkey, (uintptr_t)b->buf, SMALL, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	ibv_wr_set_xrc_srqn(qp, srq_number(b));
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_ATOMIC_WRITE);
	expect_done(a, 0, IBV_WC_FLUSH);
	expect_word(b, 0, word);
}

/* For a capture. A window of type 2 cannot be bound to a receive QP, so it has no key to invalidate. */
TEST(every_opcode_is_sent)
{
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
	};
	const uint32_t lengths[] = { SMALL, LARGE };

	b->srq = MADE(try_create_xrc_srq(b, 4, 1));
	printf("# srqn %u\n", srq_number(b));
	for_each(length, lengths) {
		connect_xrc(a, b);
		for_each(opcode, opcodes)
			transfer(a, *opcode, .length = *length);
		complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD);
		complete(a, IBV_WR_ATOMIC_CMP_AND_SWP);
		post_recv(b);
		post(a, IBV_WR_SEND_WITH_INV, .length = *length, .invalidate = b->mr->rkey);
		expect_access_error(a);
		expect_recv_status(b, 0, IBV_WC_WR_FLUSH_ERR);
		ignore_data(a, 0, BUFFER);
		ignore_data(b, 0, BUFFER);
	}
}

TEST(srq_that_is_unknown_foreign_or_destroyed_is_an_invalid_request)
{
	struct end foreign = *b;
	uint32_t numbers[3];

	connect_xrc(a, b);
	MADE(try_create_xrc_srq(&foreign, 1, 1));
	post_recv(&foreign);
	numbers[0] = b->target->qp_num;
	numbers[1] = srq_number(&foreign);
	numbers[2] = srq_number(b);
	MUST(ibv_destroy_srq(b->xrc_srq));
	for_each(number, numbers) {
		connect_xrc(a, b);
		post_recv(b);
		watch_log();
		post(a, IBV_WR_SEND, .srqn = *number);
		expect_invalid_request(a);
		expect_logged("*SRQ %u, which is not in this QP's XRC domain*", *number);
	}
	expect_no_completion(b->rcq);
}

TEST(does_not_connect_to_rc)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND };

	for (int i = 0; i < 2; i++) {
		create_qp(a, .type = types[i], .timeout = SHORT_TIMEOUT, .retry_cnt = 1);
		create_qp(b, .type = types[1 - i]);
		bring_up(a);
		bring_up(b);
		post_recv(b);
		watch_log();
		post(a, IBV_WR_SEND);
		expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
		expect_logged("*connect an XRC send QP to an XRC receive QP*");
	}
	expect_no_completion(b->rcq);
}

TEST(qps_lack_the_queues_of_the_other_kind)
{
	struct ibv_recv_wr *bad, wr = {};
	struct end target;
	uint32_t number;

	connect_xrc(a, b);
	CHECK_EQ(ibv_post_recv(a->qp, &wr, &bad), EINVAL);
	CHECK_EQ(ibv_post_recv(a->target, &wr, &bad), EINVAL);
	target = *a;
	target.qp = a->target;
	CHECK_EQ(try_post(&target, WORK(a, .opcode = IBV_WR_SEND)), EINVAL);
	CHECK_EQ(query_qp(&target).cap.max_send_wr, 0);
	CHECK_EQ(query_qp(a).cap.max_recv_wr, 0);
	create_srq(a, 1);
	CHECK_EQ(ibv_get_srq_num(a->srq, &number), EOPNOTSUPP);
}

TEST(domain_and_cq_are_held_by_their_srqs_and_qps)
{
	MADE(try_create_xrc_srq(a, 1, 1));
	MADE(try_create_target(a));
	CHECK_EQ(ibv_destroy_cq(a->rcq), EBUSY);
	MUST(ibv_destroy_srq(a->xrc_srq));
	CHECK_EQ(ibv_close_xrcd(a->xrcd), EBUSY);
	MUST(ibv_destroy_qp(a->target));
	MUST(ibv_close_xrcd(a->xrcd));
}

TEST(file_names_one_domain_until_it_is_closed)
{
	struct end other = *a;
	int file = new_file();

	CHECK(!try_open_xrcd(a, file, 0));
	MADE(try_open_xrcd(a, file, O_CREAT | O_EXCL));
	MADE(try_create_target(a));
	CHECK(!try_open_xrcd(&other, file, O_CREAT | O_EXCL));
	MADE(try_open_xrcd(&other, new_file(), O_CREAT));
	REFUSED(try_open_qp(&other, a->target->qp_num), EINVAL);
	MADE(try_open_xrcd(&other, file, 0));
	MUST(ibv_destroy_qp(MADE(try_open_qp(&other, a->target->qp_num))));

	MUST(ibv_destroy_qp(a->target));
	MUST(ibv_close_xrcd(a->xrcd));
	MUST(ibv_close_xrcd(other.xrcd));
	CHECK(!try_open_xrcd(a, file, 0));
}

/* Makes a receive QP for a's send QP, tells its number, and exits at the answer without freeing anything. */
static void __attribute__((noreturn)) make_receive_qp(struct end *a, int file, int parent)
{
	struct end c, d;
	char byte;

	open_ends(&c, a->port, &d, a->peer->port);
	MADE(try_open_xrcd(&d, file, O_CREAT));
	d.peer = a;
	create_qp(&d, .type = IBV_QPT_XRC_SEND);
	bring_up(&d);
	CHECK_EQ(write(parent, &d.target->qp_num, sizeof(uint32_t)), sizeof(uint32_t));
	CHECK_EQ(read(parent, &byte, 1), 1);
	_exit(EXIT_SUCCESS);
}

TEST(receive_qp_outlives_its_maker_until_the_last_handle_goes)
{
	int file = new_file(), sockets[2], status;
	uint32_t number;
	pid_t maker;

	create_qp(a, .type = IBV_QPT_XRC_SEND, .timeout = SHORT_TIMEOUT + 2, .retry_cnt = 2);
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	maker = fork();
	if (!maker)
		make_receive_qp(a, file, sockets[1]);
	CHECK(readable(sockets[0], PATIENCE) && read(sockets[0], &number, sizeof(number)) > 0);
	MADE(try_open_xrcd(b, file, 0));
	b->qp = b->target = MADE(try_open_qp(b, number));
	MADE(try_create_xrc_srq(b, 4, 1));
	CHECK_EQ(write(sockets[0], "", 1), 1);
	CHECK(waitpid(maker, &status, 0) == maker && !status);

	bring_up(a);
	CHECK_EQ(query_qp(b).qp_state, IBV_QPS_RTS);
	transfer(a, IBV_WR_SEND, .length = LARGE);
	transfer(a, IBV_WR_RDMA_READ, .length = LARGE);

	MUST(ibv_destroy_qp(b->target));
	REFUSED(try_open_qp(b, number), EINVAL);
	post(a, IBV_WR_RDMA_WRITE);
	expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
}

/* A rule holds the message up after its first packet has taken a receive. */
static void start_message(struct end *a, struct end *b)
{
	connect_xrc(a, b, .timeout = SHORT_TIMEOUT + 2, .mtu = IBV_MTU_1024);
	clear_rules(a, b);
	inject(b, "drop qpn=%u opcode=send_last times=all", b->target->qp_num);
	post_recv(b);
	post(a, IBV_WR_SEND, .length = LARGE);
	WAIT_UNTIL(!memcmp(a->buf, b->buf, LARGE & ~1023));
	ignore_data(b, 0, LARGE & ~1023);
}

TEST(failed_receive_qp_flushes_its_one_receive_to_the_srq)
{
	start_message(a, b);
	post_recv(b, .id = 1);
	move_to(b, IBV_QPS_ERR);
	clear_rules(a, b);
	expect_recv_status(b, 0, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(b->rcq);
}

TEST(srq_destroyed_in_a_message_gets_no_more_of_it)
{
	start_message(a, b);
	MUST(ibv_destroy_srq(b->xrc_srq));
	clear_rules(a, b);
	expect_invalid_request(a);
	expect_no_completion(b->rcq);
}

TEST(rules_fail_its_verbs)
{
	clear_rules(a, b);
	inject(a, "fail_verb verb=open_xrcd errno=ENOSPC\nfail_verb verb=create_srq errno=EBUSY\n"
		  "fail_verb verb=create_qp errno=EPERM");
	REFUSED(try_open_xrcd(a, -1, O_CREAT), ENOSPC);
	REFUSED(try_create_xrc_srq(a, 1, 1), EBUSY);
	REFUSED(try_create_target(a), EPERM);
	connect_xrc(a, b);
	transfer(a, IBV_WR_SEND);
}
