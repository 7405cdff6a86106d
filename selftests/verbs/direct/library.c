// SPDX-License-Identifier: GPL-2.0
/* What the library refuses: other versions, other providers' objects and bad arguments. */
#include <dlfcn.h>
#include <infiniband/roxidedv.h>

#include "fixture.h"

/* If set, the version of the extension that the provider asks the module for. */
static uint32_t forged_version;

/*
 * Stands before libibverbs' own, which has two more arguments, or three from rdma-core 57.
 * The version is the last word of the command.
 */
int ibv_cmd_get_context(void *context, uint32_t *command, size_t size, long a, long b, long c)
{
	typeof(ibv_cmd_get_context) *real = dlsym(RTLD_NEXT, __func__);

	if (forged_version)
		command[size / sizeof(*command) - 1] = forged_version;
	return real(context, command, size, a, b, c);
}

TEST(version_that_the_module_lacks_is_refused_and_explained)
{
	char message[256] = "", expected[256];
	long refusals = counter(a, "abi_version_err");
	FILE *terminal = stderr;
	int free_fd = dup(0);

	close(free_fd);
	stderr = MADE(fmemopen(message, sizeof(message), "w"));
	forged_version = 99;
	REFUSED(ibv_open_device(a->port->device), EPROTONOSUPPORT);
	forged_version = 0;
	fclose(stderr);
	stderr = terminal;

	note("it said: %s", message);
	snprintf(expected, sizeof(expected),
		 "roxide: %s: the provider has ABI version 99, but the module has versions 1 to 1;",
		 a->port->device->name);
	CHECK(strstr(message, expected));
	CHECK_EQ(dup(0), free_fd);
	WAIT_UNTIL(counter(a, "abi_version_err") == refusals + 1);
	MADE(ibv_open_device(a->port->device));
}

/* The fixture of this program cannot open it, as it uses the direct verbs. */
static struct ibv_device *find_rxe(void)
{
	for (struct ibv_device **device = MADE(ibv_get_device_list(NULL)); *device; device++) {
		struct end end = { .port = &(struct port){ .device = *device } };

		if (!strcmp(read_attribute(&end, "node_desc"), "rxe"))
			return *device;
	}
	skip("there is no device of rxe's");
}

TEST(objects_of_rxe_are_refused)
{
	struct ibv_context *context = MADE(ibv_open_device(find_rxe()));
	struct ibv_pd *pd = MADE(ibv_alloc_pd(context));
	struct ibv_cq *cq = MADE(ibv_create_cq(context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 },
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd,
	};
	struct ibv_qp *qp = MADE(ibv_create_qp_ex(context, &init));
	struct roxidedv_device_attr device;
	struct roxidedv_ring ring;

	CHECK(roxidedv_is_supported(a->port->device));
	CHECK(!roxidedv_is_supported(context->device));
	CHECK_EQ(roxidedv_query_device(context, &device, sizeof(device)), EOPNOTSUPP);
	REFUSED(roxidedv_create_cq(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1 }, 0), EOPNOTSUPP);
	REFUSED(roxidedv_create_qp(context, &init, 0), EOPNOTSUPP);
	CHECK_EQ(roxidedv_get_qp_rings(qp, &ring, NULL, sizeof(ring)), EOPNOTSUPP);
	CHECK_EQ(roxidedv_get_cq_ring(cq, &ring, sizeof(ring)), EOPNOTSUPP);
	REFUSED(ibv_alloc_parent_domain(a->context, &(struct ibv_parent_domain_init_attr){ .pd = pd }),
		EINVAL);
}

/* libibverbs finds the provider through one argument, and does not check the others. */
TEST(objects_of_rxe_beside_ours_are_refused)
{
	struct ibv_context *context = MADE(ibv_open_device(find_rxe()));
	struct ibv_pd *pd = MADE(ibv_alloc_pd(context));
	struct ibv_cq *cq = MADE(ibv_create_cq(context, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .send_cq = cq, .recv_cq = cq };
	struct ibv_ah_attr address = { .is_global = 1, .port_num = PORT, .grh.hop_limit = 1 };
	struct ibv_mw *mw = MADE(ibv_alloc_mw(a->pd, IBV_MW_TYPE_1));
	struct ibv_qp *qp = MADE(ibv_create_qp(pd, &init));
	struct ibv_ah *ah;

	CHECK_EQ(ibv_bind_mw(qp, mw, &(struct ibv_mw_bind){}), EINVAL);

	/* Handles are for one context, so that of rxe's SRQ can name one of ours. */
	init.srq = MADE(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr.max_wr = 1 }));
	create_srq(a, 1);
	init.srq->handle = a->srq->handle;
	init.send_cq = init.recv_cq = a->scq;
	REFUSED(ibv_create_qp(a->pd, &init), EINVAL);
	a->srq = NULL;

	MUST(ibv_query_gid(context, PORT, 0, &address.grh.dgid));
	ah = MADE(ibv_create_ah(pd, &address));
	connect_ends(a, b, .type = IBV_QPT_UD);
	CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_SEND, .ah = ah)), EINVAL);
	transfer(a, IBV_WR_SEND);
}

TEST(sizes_that_no_memory_could_have_are_refused)
{
	struct ibv_qp_ex *qp;

	connect_ends(a, b, .send_ops = IBV_QP_EX_WITH_SEND);
	qp = start_work(a);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, a->buf, SIZE_MAX);
	CHECK_EQ(ibv_wr_complete(qp), EINVAL);
	qp = start_work(a);
	ibv_wr_send(qp);
	ibv_wr_set_sge_list(qp, SIZE_MAX, &(struct ibv_sge){});
	CHECK_EQ(ibv_wr_complete(qp), EINVAL);
	transfer(a, IBV_WR_SEND);
}

TEST(unknown_flags_are_refused)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = 1 };
	struct ibv_qp_init_attr_ex qp = {
		.qp_type = IBV_QPT_RC, .send_cq = a->scq, .recv_cq = a->rcq,
		.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = a->pd,
	};

	REFUSED(roxidedv_create_cq(a->context, &cq, 1 << 9), EOPNOTSUPP);
	REFUSED(roxidedv_create_qp(a->context, &qp, 1 << 9), EOPNOTSUPP);
	MADE(roxidedv_create_cq(a->context, &cq, 0));
	MADE(roxidedv_create_qp(a->context, &qp, 0));
}

TEST(structures_may_grow_but_not_shrink)
{
	struct {
		struct roxidedv_ring ring;
		uint64_t later;
	} send = { .later = 1 }, receive = { .ring.slots = 1, .later = 1 };

	create_srq(a, 1);
	create_qp(a);
	CHECK_EQ(roxidedv_get_qp_rings(a->qp, &send.ring, NULL, sizeof(send.ring) - 1), EINVAL);
	MUST(roxidedv_get_qp_rings(a->qp, &send.ring, &receive.ring, sizeof(send)));
	CHECK_EQ(send.ring.slots, query_qp(a).cap.max_send_wr + 1);
	CHECK_EQ(send.ring.max_inline, query_qp(a).cap.max_inline_data);
	CHECK(!send.later && !receive.later && !receive.ring.slots);
}

TEST(exposed_cq_is_polled_either_way_and_keeps_its_ring)
{
	struct roxidedv_ring ring;

	a->scq = create_cq(a, 1);
	connect_ends(a, b);
	MUST(roxidedv_get_cq_ring(a->scq, &ring, sizeof(ring)));
	CHECK_EQ(ibv_resize_cq(a->scq, 100), EBUSY);
	for (int i = 0; i < 12; i++) {
		post(a, IBV_WR_RDMA_WRITE, .id = i, .length = 0);
		if (i % 3) {
			expect_done(a, i, IBV_WC_RDMA_WRITE);
			continue;
		}
		WAIT_UNTIL(roxidedv_peek_cqe(&ring));
		CHECK_EQ(roxidedv_peek_cqe(&ring)->wr_id, i);
		roxidedv_release_cqe(&ring);
	}
}

static int cqs_shown_with_dim(const struct end *end)
{
	char command[128], line[512];
	FILE *output;
	int count = 0;

	snprintf(command, sizeof(command), "rdma res show cq -dd dev %s pid %d",
		 end->port->device->name, getpid());
	output = MADE(popen(command, "r"));
	while (fgets(line, sizeof(line), output))
		count += strstr(line, "adaptive-moderation on") != NULL;
	MUST(pclose(output));
	return count;
}

TEST(rdma_tool_shows_dim_for_as_long_as_a_cq_has_it)
{
	struct ibv_cq_init_attr_ex init = { .cqe = 4 };
	struct ibv_cq_ex *cq;

	CHECK_EQ(cqs_shown_with_dim(a), 0);
	cq = MADE(roxidedv_create_cq(a->context, &init, ROXIDEDV_CQ_WITH_DIM));
	CHECK_EQ(cqs_shown_with_dim(a), 1);
	MUST(modify_cq(ibv_cq_ex_to_cq(cq), 2, 10));
	CHECK_EQ(cqs_shown_with_dim(a), 0);
}
