// SPDX-License-Identifier: GPL-2.0
/* An unprivileged program passes wild attributes, beside a connection that it must not harm. */
#include <sys/wait.h>

#include "stress.h"

/* The other program's ends. Its keys and addresses are known here, as if they had leaked. */
static const struct end *victims[2];
static unsigned int accepted, refused;

static bool tally(bool success)
{
	accepted += success;
	refused += !success;
	return success;
}

#define mostly(usual) (one_in(5) ? awkward() : (uint32_t)(usual))

/* Deep queues that are within the limits only take long; large.c has those. */
static uint32_t wild_depth(void)
{
	uint32_t depth = mostly(4);

	return depth > 1 << 8 && depth <= 1 << 20 ? (1 << 20) + 1 : depth;
}

static void try_cq(struct end *end)
{
	struct ibv_cq *cq = ibv_create_cq(end->context, wild_depth(), NULL, NULL, mostly(0));

	if (!tally(cq))
		return;
	tally(!ibv_resize_cq(cq, wild_depth()));
	tally(!modify_cq(cq, awkward(), awkward()));
	MUST(ibv_destroy_cq(cq));
}

static struct ibv_srq_attr wild_srq_attr(void)
{
	return (struct ibv_srq_attr){ wild_depth(), mostly(1), mostly(0) };
}

static void try_srq(struct end *end)
{
	struct ibv_srq_init_attr init = { .attr = wild_srq_attr() };
	struct ibv_srq *srq = ibv_create_srq(end->pd, &init);
	struct ibv_srq_attr attr = wild_srq_attr();

	if (!tally(srq))
		return;
	tally(!ibv_modify_srq(srq, &attr, mostly(below(4))));
	MUST(ibv_destroy_srq(srq));
}

static void try_memory(struct end *end)
{
	const uint64_t huge = any_of(1L << 47, 1L << 62, INT64_MIN, -PAGE, -1);
	const uint64_t address = one_in(4) ? huge : (uintptr_t)end->buf + below(PAGE);
	const uint64_t length = one_in(4) ? huge - any_of(0, address) : below(2) * below(BUFFER / 2);
	const unsigned int access = mostly(FULL_ACCESS | any_of(0, IBV_ACCESS_ON_DEMAND));
	struct ibv_mr *mr = ibv_reg_mr_iova2(end->pd, (void *)address, length,
					     one_in(4) ? huge : address, access);
	struct ibv_mw *mw = ibv_alloc_mw(end->pd, mostly(IBV_MW_TYPE_1 + below(2)));

	if (tally(mr))
		MUST(ibv_dereg_mr(mr));
	if (tally(mw))
		MUST(ibv_dealloc_mw(mw));
}

/* The destination is one of the two ports, a group on their link, or nothing. */
static struct ibv_ah_attr wild_address(struct end *end)
{
	const union ibv_gid gids[] = { end->gid, end->peer->gid, multicast_gid(end, 7), {} };
	struct ibv_ah_attr address = address_of(end, gids[one_in(2) ? 1 : below(4)]);

	address.grh.flow_label = awkward();
	address.grh.traffic_class = awkward();
	address.grh.hop_limit = awkward();
	address.sl = mostly(0);
	address.static_rate = mostly(0);
	address.dlid = mostly(0);
	address.port_num = mostly(PORT);
	address.is_global = mostly(true);
	if (one_in(8))
		address.grh.sgid_index = 8 + below(248);
	return address;
}

static void try_address(struct end *end)
{
	struct ibv_ah_attr address = wild_address(end);
	struct ibv_ah *ah = ibv_create_ah(end->pd, &address);

	if (tally(ah))
		MUST(ibv_destroy_ah(ah));
}

/* Every ring has been mapped already, and none can be mapped twice. */
static void try_mapping(struct end *end)
{
	CHECK(mmap(NULL, PAGE << below(4), PROT_READ | PROT_WRITE, any_of(MAP_SHARED, MAP_PRIVATE),
		   end->context->cmd_fd, (off_t)awkward() * PAGE) == MAP_FAILED);
}

/* The peer's QP number is left alone: RoCE would let this program speak for the victim. */
static void spoil(struct end *end, struct ibv_qp_attr *attr)
{
	uint8_t *const bytes[] = {
		&attr->max_rd_atomic, &attr->max_dest_rd_atomic, &attr->min_rnr_timer, &attr->port_num,
		&attr->timeout, &attr->retry_cnt, &attr->rnr_retry, &attr->alt_port_num,
	};
	uint32_t *const words[] = {
		&attr->qp_state, &attr->cur_qp_state, &attr->path_mtu, &attr->path_mig_state,
		&attr->qkey, &attr->rq_psn, &attr->sq_psn, &attr->qp_access_flags, &attr->rate_limit,
	};

	*bytes[below(ARRAY_SIZE(bytes))] = awkward();
	*words[below(ARRAY_SIZE(words))] = awkward();
	/* ib_core masks these itself, with a log line that no driver can limit. */
	attr->rq_psn &= 0xffffff;
	attr->sq_psn &= 0xffffff;
	if (one_in(4))
		attr->ah_attr = attr->alt_ah_attr = wild_address(end);
	if (one_in(8))
		attr->pkey_index = awkward();
}

static void bring_up_wildly(struct end *end)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr;
		int mask = transition(end, state, &attr);

		spoil(end, &attr);
		if (!tally(!ibv_modify_qp(end->qp, &attr, one_in(6) ? mask ^ 1 << below(26) : mask)))
			ibv_modify_qp(end->qp, &attr, transition(end, state, &attr));
	}
}

/* Its own buffers have their addresses, so the victim's can be reached only by the victim's keys. */
static void post_wildly(struct end *end)
{
	struct work work = *WORK(end, .opcode = below(IBV_WR_ATOMIC_WRITE + 2), .compare_add = 1,
				 .length = mostly(SMALL), .at = one_in(5) ? awkward() : 0);
	const struct end *near = victims[end->port != victims[0]->port], *far = near->peer;

	/* The provider would itself follow the pointers that these two take. */
	if (work.opcode == IBV_WR_BIND_MW || work.opcode == IBV_WR_ATOMIC_WRITE)
		work.opcode = IBV_WR_RDMA_READ;
	if (work.opcode == IBV_WR_LOCAL_INV || work.opcode == IBV_WR_SEND_WITH_INV)
		work.invalidate = any_of(near->mr->rkey, far->mr->rkey, awkward());
	if (one_in(3)) {
		work.local = near->buf;
		work.lkey = near->mr->lkey;
	} else if (one_in(2)) {
		work.remote = far->buf;
		work.rkey = far->mr->rkey;
	}
	try_post_recv(end, &work);
	if (end->qp->qp_type != IBV_QPT_UD || end->ah)
		try_post(end, &work);
}

static bool make_wild_qp(struct end *end, enum ibv_qp_type type)
{
	return tally(try_create_qp(end, QP_OPTIONS(.type = one_in(10) ? awkward() : type,
						   .depth = wild_depth(), .sges = mostly(1),
						   .max_inline = mostly(0))));
}

static void try_qps(struct end *end)
{
	const enum ibv_qp_type type = any_of(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD);
	union ibv_gid group = one_in(2) ? multicast_gid(end, 7) : end->gid;
	struct end *peer = end->peer;
	struct ibv_wc wc;

	if (!make_wild_qp(end, type))
		return;
	create_qp(peer, .type = type);
	bring_up_wildly(end);
	bring_up_wildly(peer);
	for (int i = 0; i < 2; i++) {
		post_wildly(peer);
		post_wildly(end);
	}
	if (tally(!ibv_attach_mcast(end->qp, &group, awkward())))
		ibv_detach_mcast(end->qp, &group, 0);
	ibv_destroy_qp(end->qp);
	MUST(ibv_destroy_qp(peer->qp));
	while (ibv_poll_cq(end->scq, 1, &wc) || ibv_poll_cq(end->rcq, 1, &wc) ||
	       ibv_poll_cq(peer->scq, 1, &wc) || ibv_poll_cq(peer->rcq, 1, &wc))
		;
}

static void __attribute__((noreturn)) run_wild(void)
{
	void (*const tries[])(struct end *) = {
		try_cq, try_srq, try_memory, try_address, try_mapping, try_qps, try_qps,
	};
	struct ibv_ah_attr address;
	struct end a, b;

	drop_privileges();
	open_ends(&a, victims[0]->port, &b, victims[1]->port);
	address = address_of(&a, b.gid);
	a.ah = MADE(ibv_create_ah(a.pd, &address));
	for (int i = 0; i < amount(250, 15000); i++) {
		unsigned int which = below(ARRAY_SIZE(tries));

		note("try %d, of kind %u", i, which);
		tries[which](&a);
	}
	printf("# %u accepted and %u refused\n", accepted, refused);
	CHECK(accepted > refused / 10 && refused > accepted / 10);
	/* Had a key of the victim's worked as a source, its bytes would be here. */
	for (int i = 0; i < 2; i++)
		CHECK(!memmem(a.buf, BUFFER, victims[i]->shadow + 8, 8) &&
		      !memmem(b.buf, BUFFER, victims[i]->shadow + 8, 8));
	exit(EXIT_SUCCESS);
}

LONG_TEST(attributes_harm_no_other_program, 1000 * SECOND)
{
	long objects;
	pid_t child;
	int status;

	connect_ends(a, b);
	objects = count_objects(a) + count_objects(b);
	victims[0] = a;
	victims[1] = b;
	child = fork();
	CHECK(child >= 0);
	if (!child)
		run_wild();

	/* The first slot, at which the other program aims, stays as it is. */
	for (uint64_t round = 1; !waitpid(child, &status, WNOHANG); round++) {
		set_word(a, SLOT, round);
		complete(a, IBV_WR_RDMA_WRITE, .at = SLOT);
		expect_data(b, SLOT, SMALL);
		usleep(50 * MSEC);
	}
	CHECK_EQ(status, 0);
	transfer(b, IBV_WR_SEND, .length = LARGE);
	WAIT_UNTIL(count_objects(a) + count_objects(b) == objects);
}
