// SPDX-License-Identifier: GPL-2.0
/*
 * Each verb is called again and again, with its first allocation or user copy
 * failing, then its second, and so on. The caller has set fault injection up.
 */
#include <fcntl.h>
#include <net/if.h>

#include "stress.h"

#define LIMIT (300 * SECOND)
#define FAULTS "/sys/kernel/debug"

struct sweep {
	const char *name;
	unsigned int nth, faults, refusals;
	bool finished;
};

static int fail_nth = -1;

static void arm(struct sweep *sweep)
{
	char text[16];

	if (fail_nth < 0) {
		/* Or the fault could fall on paging this program in. */
		MUST(mlockall(MCL_CURRENT));
		fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	}
	note("%s, with fault %u", sweep->name, ++sweep->nth);
	CHECK(pwrite(fail_nth, text, sprintf(text, "%u", sweep->nth), 0) > 0);
	errno = 0;
}

/* A fault that the verb did not reach may fall on these calls, which spends it too. */
static void disarm(struct sweep *sweep)
{
	char left = 0;

	pread(fail_nth, &left, 1, 0);
	sweep->finished = left != '0';
	sweep->faults += !sweep->finished;
	pwrite(fail_nth, "0", 1, 0);
}

/* Calls a verb that returns an errno. Some manage without what they were denied. */
#define WOUNDED(sweep, call) ({							\
	int error_ = (arm(sweep), (call));					\
										\
	disarm(sweep);								\
	(sweep)->refusals += error_ != 0;					\
	CHECK(!error_ || !(sweep)->finished);					\
	error_;									\
})

static bool is_over(const struct sweep *sweep)
{
	if (!sweep->finished)
		return false;
	printf("# %s: %u faults, %u refusals\n", sweep->name, sweep->faults, sweep->refusals);
	CHECK(sweep->refusals > 0);
	return true;
}

#define for_each_fault(turn, verb) for (struct sweep turn = { .name = verb }; !is_over(&turn); )

static int error_unless(const void *object)
{
	if (!object && !errno)
		fail("a verb failed with no errno");
	return object ? 0 : errno;
}

/* Each kind of object is made in a copy of an end, used there, and destroyed. */
struct kind {
	const char *name;
	int (*make)(struct end *end);
	void (*use)(struct end *end);
	int (*destroy)(struct end *end);
};

static struct ibv_mw *window;
static union ibv_gid group;
static struct ibv_dm *dm;
static uint32_t dm_handle;

static void converse(struct end *end)
{
	struct end peer = *end->peer, own = *end;

	connect_ends(&own, &peer);
	transfer(&own, IBV_WR_SEND);
	transfer(&peer, IBV_WR_SEND);
	MUST(ibv_destroy_qp(own.qp));
	MUST(ibv_destroy_qp(peer.qp));
}

static int open_context(struct end *end)
{
	return error_unless(end->context = ibv_open_device(end->port->device));
}

static void use_context(struct end *end)
{
	MUST(ibv_destroy_cq(MADE(ibv_create_cq(end->context, 1, NULL, NULL, 0))));
}

static int close_context(struct end *end)
{
	return ibv_close_device(end->context);
}

static int new_pd(struct end *end)
{
	return error_unless(end->pd = ibv_alloc_pd(end->context));
}

static void use_pd(struct end *end)
{
	MUST(ibv_dereg_mr(register_buffer(end, FULL_ACCESS)));
}

static int destroy_pd(struct end *end)
{
	return ibv_dealloc_pd(end->pd);
}

static int new_mr(struct end *end)
{
	return error_unless(end->mr = ibv_reg_mr(end->pd, end->buf, BUFFER, FULL_ACCESS));
}

static int new_mr_on_demand(struct end *end)
{
	const int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND;

	return error_unless(end->mr = ibv_reg_mr(end->pd, end->buf, BUFFER, access));
}

static void use_mr(struct end *end)
{
	transfer(end, IBV_WR_RDMA_READ, .at = BUFFER - LARGE, .length = LARGE);
}

static int destroy_mr(struct end *end)
{
	return ibv_dereg_mr(end->mr);
}

static int new_mw(struct end *end)
{
	return error_unless(window = ibv_alloc_mw(end->pd, IBV_MW_TYPE_1));
}

static void use_mw(struct end *end)
{
	struct ibv_mw_bind bind = {
		.send_flags = IBV_SEND_SIGNALED,
		.bind_info = { end->mr, (uintptr_t)end->buf, SMALL, REMOTE_ACCESS },
	};

	MUST(ibv_bind_mw(end->qp, window, &bind));
	expect_done(end, 0, IBV_WC_BIND_MW);
	transfer(end->peer, IBV_WR_RDMA_WRITE, .rkey = window->rkey);
}

static int destroy_mw(struct end *end __attribute__((unused)))
{
	return ibv_dealloc_mw(window);
}

static int new_cq(struct end *end)
{
	return error_unless(end->scq = ibv_create_cq(end->context, 100, NULL, end->channel, 0));
}

static int destroy_cq(struct end *end)
{
	return ibv_destroy_cq(end->scq);
}

static int new_srq(struct end *end)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 4, .max_sge = 2 } };

	return error_unless(end->srq = ibv_create_srq(end->pd, &init));
}

static int destroy_srq(struct end *end)
{
	return ibv_destroy_srq(end->srq);
}

static int new_qp(struct end *end)
{
	return error_unless(try_create_qp(end, QP_OPTIONS()));
}

/* It is connected to itself. */
static void use_qp(struct end *end)
{
	struct end own = *end;

	own.peer = &own;
	bring_up(&own);
	post_recv(&own, .at = SLOT);
	scramble(&own);
	complete(&own, IBV_WR_SEND);
	expect_recv(&own, 0, SMALL);
	expect_bytes(&own, SLOT, own.shadow, SMALL);
}

static int destroy_qp(struct end *end)
{
	return ibv_destroy_qp(end->qp);
}

static int new_ah(struct end *end)
{
	struct ibv_ah_attr address = address_of(end, end->peer->gid);

	return error_unless(end->ah = ibv_create_ah(end->pd, &address));
}

static void use_ah(struct end *end)
{
	transfer(end, IBV_WR_SEND);
}

static int destroy_ah(struct end *end)
{
	return ibv_destroy_ah(end->ah);
}

static int join_group(struct end *end)
{
	return ibv_attach_mcast(end->qp, &group, 0);
}

static void use_group(struct end *end)
{
	transfer(end->peer, IBV_WR_SEND, .qpn = 0xffffff);
}

static int leave_group(struct end *end)
{
	return ibv_detach_mcast(end->qp, &group, 0);
}

static int new_xrcd(struct end *end)
{
	return error_unless(try_open_xrcd(end, -1, O_CREAT));
}

static void use_xrcd(struct end *end)
{
	MUST(ibv_destroy_qp(MADE(try_create_target(end))));
}

static int close_xrcd(struct end *end)
{
	return ibv_close_xrcd(end->xrcd);
}

static int new_xrc_srq(struct end *end)
{
	return error_unless(try_create_xrc_srq(end, 4, 2));
}

/* The peer sends to it, over the connection that the case has made. */
static void use_xrc_srq(struct end *end)
{
	struct end peer = *end->peer;

	peer.peer = end;
	transfer(&peer, IBV_WR_SEND);
}

static int destroy_xrc_srq(struct end *end)
{
	return ibv_destroy_srq(end->xrc_srq);
}

static uint32_t next_qp_number(struct end *end)
{
	uint32_t number = MADE(try_create_target(end))->qp_num;

	MUST(ibv_destroy_qp(end->target));
	return number + 1;
}

/*
 * If an allocation of ib_core's fails after the driver's, the XRC domain can never be closed. So this
 * ends at the driver's last, which is the first to fail with a QP number spent.
 */
static void sweep_receive_qps(struct end *end)
{
	struct sweep sweep = { .name = "create_qp to receive XRC" };
	const long objects = count_objects(end);
	uint32_t expected;

	do {
		expected = next_qp_number(end);
		if (!WOUNDED(&sweep, error_unless(try_create_target(end)))) {
			MUST(ibv_destroy_qp(end->target));
			expected++;
		}
		CHECK(!sweep.finished && count_objects(end) == objects);
	} while (next_qp_number(end) == expected + 1);
	printf("# %s: %u faults, %u refusals\n", sweep.name, sweep.faults, sweep.refusals);
	MUST(close_xrcd(end));
}

static int new_dm(struct end *end)
{
	return error_unless(dm = try_alloc_dm(end, SLOT));
}

static int import_dm(struct end *end)
{
	return error_unless(dm = ibv_import_dm(end->context, dm_handle));
}

static void use_dm(struct end *end)
{
	scramble(end);
	MUST(ibv_memcpy_to_dm(dm, 0, end->buf, SLOT));
	MUST(ibv_memcpy_from_dm(end->buf + SLOT, dm, 0, SLOT));
	expect_bytes(end, SLOT, end->shadow, SLOT);
}

static int free_dm(struct end *end __attribute__((unused)))
{
	return ibv_free_dm(dm);
}

static int unimport_dm(struct end *end __attribute__((unused)))
{
	ibv_unimport_dm(dm);
	return 0;
}

static int new_dm_mr(struct end *end)
{
	return error_unless(end->mr = ibv_reg_dm_mr(end->pd, dm, 0, SLOT, DM_ACCESS));
}

static void use_dm_mr(struct end *end)
{
	complete(end, IBV_WR_RDMA_READ, .local = NULL, .length = SLOT);
}

static int new_implicit_mr(struct end *end)
{
	return error_unless(end->mr = try_register_implicit(end, IBV_ACCESS_LOCAL_WRITE));
}

/* It makes what a fault would, in the thread that has the faults. */
static int new_prefetched_mr(struct end *end)
{
	int error = new_implicit_mr(end);
	struct ibv_sge range;

	if (error)
		return error;
	range = sge(end, 0, BUFFER);
	error = ibv_advise_mr(end->pd, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, 0, &range, 1);
	if (error)
		MUST(ibv_dereg_mr(end->mr));
	return error;
}

static int import_pd(struct end *end)
{
	return error_unless(end->pd = ibv_import_pd(end->context, end->pd->handle));
}

static int unimport_pd(struct end *end)
{
	ibv_unimport_pd(end->pd);
	return 0;
}

static long pinned_kib(void)
{
	return read_field("/proc/self/status", "VmPin:");
}

static void sweep_kind(struct end *a, struct kind kind)
{
	const long objects = count_objects(a), pinned = pinned_kib();
	struct sweep destruction = { .name = "destroying" };
	struct end end;

	for_each_fault(making, kind.name) {
		end = *a;
		if (!WOUNDED(&making, kind.make(&end))) {
			kind.use(&end);
			MUST(kind.destroy(&end));
		}
		WAIT_UNTIL(count_objects(a) == objects);
		CHECK_EQ(pinned_kib(), pinned);
	}

	/* If only its response was lost, the object has gone, and a second try is refused. */
	while (!destruction.finished) {
		end = *a;
		MUST(kind.make(&end));
		if (WOUNDED(&destruction, kind.destroy(&end)))
			kind.destroy(&end);
		WAIT_UNTIL(count_objects(a) == objects);
		CHECK_EQ(pinned_kib(), pinned);
	}
}

#define sweep_kind(a, ...) TRACED(sweep_kind(a, (struct kind){ __VA_ARGS__ }))

LONG_TEST(of_contexts_and_domains, LIMIT)
{
	sweep_kind(a, "open_device", open_context, use_context, close_context);
	sweep_kind(a, "alloc_pd", new_pd, use_pd, destroy_pd);
}

LONG_TEST(of_regions_and_windows, LIMIT)
{
	connect_ends(a, b);
	sweep_kind(a, "reg_mr", new_mr, use_mr, destroy_mr);
	sweep_kind(a, "reg_mr on demand", new_mr_on_demand, use_mr, destroy_mr);
	sweep_kind(a, "alloc_mw", new_mw, use_mw, destroy_mw);
}

LONG_TEST(of_queues, LIMIT)
{
	sweep_kind(a, "create_cq", new_cq, converse, destroy_cq);
	sweep_kind(a, "create_srq", new_srq, converse, destroy_srq);
	sweep_kind(a, "create_qp", new_qp, use_qp, destroy_qp);
}

/* These need roxide's provider. */
LONG_TEST(ours_of_xrc, LIMIT)
{
	connect_ends(a, b, .type = IBV_QPT_XRC_SEND);
	sweep_kind(a, "open_xrcd", new_xrcd, use_xrcd, close_xrcd);
	sweep_kind(a, "create_srq for XRC", new_xrc_srq, use_xrc_srq, destroy_xrc_srq);
	a->xrcd = NULL;
	sweep_receive_qps(a);
}

LONG_TEST(ours_of_device_memory_and_imports, LIMIT)
{
	connect_ends(a, b);
	sweep_kind(a, "alloc_dm", new_dm, use_dm, free_dm);
	/* No page of the device's has been lost. */
	dm = MADE(try_alloc_dm(a, a->device.max_dm_size));
	MUST(free_dm(a));
	MUST(new_dm(a));
	dm_handle = dm->handle;
	sweep_kind(a, "reg_dm_mr", new_dm_mr, use_dm_mr, destroy_mr);
	sweep_kind(a, "import_dm", import_dm, use_dm, unimport_dm);
	sweep_kind(a, "import_pd", import_pd, use_pd, unimport_pd);
}

LONG_TEST(ours_of_implicit_regions, LIMIT)
{
	connect_ends(a, b);
	sweep_kind(a, "reg_mr and advise_mr, implicit", new_prefetched_mr, use_mr, destroy_mr);
}

LONG_TEST(of_address_handles, LIMIT)
{
	connect_ends(a, b, .type = IBV_QPT_UD);
	sweep_kind(a, "create_ah", new_ah, use_ah, destroy_ah);
}

LONG_TEST(of_groups, LIMIT)
{
	struct ibv_ah_attr address;

	connect_ends(a, b, .type = IBV_QPT_UD);
	group = multicast_gid(a, 6);
	address = address_of(b, group);
	b->ah = MADE(ibv_create_ah(b->pd, &address));
	sweep_kind(a, "attach_mcast", join_group, use_group, leave_group);
	/* This is refused while the QP is in a group. */
	MUST(ibv_destroy_qp(a->qp));
}

LONG_TEST(of_state_changes, LIMIT)
{
	struct ibv_qp_attr attr;

	connect_ends(a, b);
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		for_each_fault(sweep, "modify_qp") {
			move_to(a, IBV_QPS_RESET);
			move_to(b, IBV_QPS_RESET);
			bring_up(b);
			for (enum ibv_qp_state step = IBV_QPS_INIT; step <= IBV_QPS_RTS; step++) {
				int mask = transition(a, step, &attr);

				if (step == state && !WOUNDED(&sweep, ibv_modify_qp(a->qp, &attr, mask)))
					continue;
				CHECK_EQ(query_qp(a).qp_state, step - 1);
				move_to(a, step);
			}
			transfer(b, IBV_WR_RDMA_READ);
		}
	}
}

/* A provider that misses the response, or cannot map the new ring, is left with none. */
static bool keeps_its_ring(int error, int rings)
{
	return error != EFAULT && mapped_rings(NULL, 0) == rings;
}

LONG_TEST(of_resizing, LIMIT)
{
	const long objects = count_objects(a);
	struct end end;
	int rings, error;

	for_each_fault(sweep, "resize_cq") {
		end = *a;
		MUST(new_cq(&end));
		rings = mapped_rings(NULL, 0);
		error = WOUNDED(&sweep, ibv_resize_cq(end.scq, 200));
		if (keeps_its_ring(error, rings))
			converse(&end);
		MUST(destroy_cq(&end));
	}
	for_each_fault(sweep, "modify_srq") {
		struct ibv_srq_attr attr = { .max_wr = 20 };

		end = *a;
		MUST(new_srq(&end));
		rings = mapped_rings(NULL, 0);
		error = WOUNDED(&sweep, ibv_modify_srq(end.srq, &attr, IBV_SRQ_MAX_WR));
		if (keeps_its_ring(error, rings))
			converse(&end);
		MUST(destroy_srq(&end));
	}
	CHECK_EQ(count_objects(a), objects);
}

/* The request is in the ring before the doorbell, so if that is refused the next one sends it. */
LONG_TEST(of_posting, LIMIT)
{
	connect_ends(a, b, .timeout = SHORT_TIMEOUT + 2);
	for_each_fault(sweep, "post_send") {
		struct work work = *WORK(a, .opcode = IBV_WR_RDMA_WRITE, .length = LARGE);
		int error;

		scramble(a);
		error = WOUNDED(&sweep, try_post(a, &work));
		if (error)
			post(a, IBV_WR_RDMA_WRITE, .length = 0, .flags = 0);
		expect_done(a, 0, IBV_WC_RDMA_WRITE);
		expect_data(b, 0, LARGE);
	}
}

#define PLENTY 1000000

static void tune_injectors(const char *setting, long value)
{
	const char *const injectors[] = { "failslab", "fail_page_alloc" };
	char path[128];

	for_each(injector, injectors) {
		snprintf(path, sizeof(path), FAULTS "/%s/%s", *injector, setting);
		write_number(path, value);
	}
}

static long faults_of_the_rarer_kind(void)
{
	long slab = read_number(FAULTS "/failslab/times");
	long pages = read_number(FAULTS "/fail_page_alloc/times");

	return PLENTY - (slab > pages ? slab : pages);
}

static void advance_mixes(struct mix mixes[2])
{
	for (int i = 0; i < 2; i++) {
		advance_mix(&mixes[i]);
		CHECK(!mixes[i].broken);
	}
	usleep(MSEC);
}

/*
 * Two in five of the allocations that cannot sleep fail, on any CPU and in any
 * context. A link whose pools have pages recycles its buffers and allocates nothing,
 * so this needs new links, and at first lets their pools have no page.
 */
LONG_TEST(data_path_is_only_delayed, 1000 * SECOND)
{
	const int pool_page_order = 4;
	struct mix mixes[2];
	unsigned int verified;

	open_mix(&mixes[0], a, b);
	open_mix(&mixes[1], b, a);
	for_each(mix, mixes)
		connect_mix(mix, SHORT_TIMEOUT + 2, 7);
	MUST(mlockall(MCL_CURRENT));
	tune_injectors("ignore-gfp-wait", true);
	tune_injectors("times", PLENTY);
	write_number(FAULTS "/fail_page_alloc/min-order", pool_page_order);
	write_number(FAULTS "/fail_page_alloc/probability", 100);
	write_number(FAULTS "/failslab/probability", 40);
	while (faults_of_the_rarer_kind() < amount(60, 3000))
		advance_mixes(mixes);

	write_number(FAULTS "/fail_page_alloc/probability", 40);
	write_number(FAULTS "/fail_page_alloc/min-order", 0);
	verified = mixes[0].verified;
	while (mixes[0].verified < verified + amount(50, 2500))
		advance_mixes(mixes);
	for_each(mix, mixes) {
		drain_mix(mix);
		CHECK(!mix->broken && mix->verified >= MIX_DEPTH);
	}
	tune_injectors("probability", 0);
	printf("# %u operations\n", mixes[0].verified + mixes[1].verified);
}

static bool udp_port_is_free(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(4791) };
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	bool is_free = !bind(fd, (struct sockaddr *)&address, sizeof(address));

	close(fd);
	return is_free;
}

/*
 * On the netdev `spare`, in a namespace that has no link. Most of the allocations
 * are ib_core's, and come after the driver's, so the quick form only samples those.
 */
LONG_TEST(of_a_link, 7200 * SECOND)
{
	CHECK(if_nametoindex("spare"));
	for_each_fault(sweep, "link add") {
		int error = WOUNDED(&sweep, add_link("rdma_spare", "roxide", "spare"));
		int deleted = delete_link("rdma_spare");

		/* Only the acknowledgement may have been lost. */
		note("fault %u: adding gave %d, and deleting %d", sweep.nth, error, deleted);
		CHECK(deleted == 0 || (deleted == ENODEV && error));
		CHECK(access("/sys/class/infiniband/rdma_spare", F_OK));
		WAIT_UNTIL(udp_port_is_free());
		if (!soaking() && sweep.nth > 40)
			sweep.nth += below(sweep.nth / 2);
	}
}
