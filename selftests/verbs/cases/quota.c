// SPDX-License-Identifier: GPL-2.0
/* A process pays for the memory that it makes the driver hold. */
#include <sys/resource.h>
#include <sys/wait.h>

#include "stress.h"

#define MIB (1L << 20)
#define LOCKABLE (4 * BUFFER)

TEST(pinned_memory_respects_rlimit_memlock)
{
	const long pinned = read_field("/proc/self/status", "VmPin:") << 10;
	const struct rlimit limit = { pinned + LOCKABLE, pinned + LOCKABLE };
	uint8_t *memory = map(2 * LOCKABLE, MAP_PRIVATE);
	struct ibv_mr *mr;

	MUST(setrlimit(RLIMIT_MEMLOCK, &limit));
	drop_privileges();
	REFUSED(ibv_reg_mr(a->pd, memory, LOCKABLE + 1, FULL_ACCESS), ENOMEM);
	mr = MADE(ibv_reg_mr(a->pd, memory, LOCKABLE, FULL_ACCESS));
	/* The limit is the process's, whatever the device. */
	REFUSED(ibv_reg_mr(b->pd, memory + LOCKABLE, 1, FULL_ACCESS), ENOMEM);
	CHECK(ibv_reg_mr(a->pd, memory, 2 * LOCKABLE, ON_DEMAND));
	MUST(ibv_dereg_mr(mr));
	CHECK(ibv_reg_mr(b->pd, memory + LOCKABLE, LOCKABLE, FULL_ACCESS));
}

/* Its tables are made at once, so one of a terabyte would take all the memory of a small machine. */
TEST(on_demand_region_is_limited_by_the_machines_ram)
{
	const size_t ram = read_field("/proc/meminfo", "MemTotal:") << 10;

	drop_privileges();
	REFUSED(ibv_reg_mr(a->pd, (void *)PAGE, 32 * ram + 1, ON_DEMAND), EINVAL);
	MUST(ibv_dereg_mr(MADE(ibv_reg_mr(a->pd, (void *)PAGE, 32 * ram, ON_DEMAND))));
}

/* The caller has made this cgroup, with the memory controller. */
#define CGROUP "/sys/fs/cgroup/selftest"

static long charged(void)
{
	return read_number(CGROUP "/memory.current");
}

/* Each queue takes 4 MiB or more. The kernel charges in batches, so the sum is not exact. */
#define expect_charge(make, destroy) do {					\
	long before = charged();						\
	typeof(make) queue = make;						\
										\
	CHECK(charged() >= before + 3 * MIB);					\
	MUST(destroy(queue));							\
	WAIT_UNTIL(charged() < before + MIB);					\
} while (0)

static struct ibv_srq *try_srq(struct end *end, uint32_t depth)
{
	return ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { depth, 1, 0 } });
}

TEST(queues_are_charged_to_the_cgroup)
{
	write_number(CGROUP "/cgroup.procs", getpid());
	expect_charge(create_cq(a, 65535), ibv_destroy_cq);
	expect_charge(MADE(try_srq(a, 65535)), ibv_destroy_srq);
	expect_charge(create_qp(a, .depth = 16383, .sges = 1, .max_inline = 0), ibv_destroy_qp);
}

TEST(device_memory_is_charged_to_the_cgroup)
{
	write_number(CGROUP "/cgroup.procs", getpid());
	expect_charge(MADE(try_alloc_dm(a, 4 * MIB)), ibv_free_dm);
}

/* A page that is only read is the zero page, so all that grows is what keeps track of it. */
TEST(implicit_region_is_charged_for_the_faults_of_its_peer)
{
	const long faults = 1024, stride = 128 * PAGE;
	uint8_t *span = map(faults * stride, MAP_PRIVATE | MAP_NORESERVE);
	long before;

	write_number(CGROUP "/cgroup.procs", getpid());
	b->mr = MADE(try_register_implicit(b, IBV_ACCESS_REMOTE_READ));
	connect_ends(a, b);
	before = charged();
	for (long i = 0; i < faults; i++)
		complete(a, IBV_WR_RDMA_READ, .remote = span + i * stride, .length = 1);
	CHECK(charged() >= before + faults * 1024);
	ignore_data(a, 0, 1);
}

/* vmalloc gives up its pages a moment after it fails, and until then the OOM killer may strike. */
TEST(queue_cannot_pass_the_cgroups_limit)
{
	pid_t child;
	int status;

	write_number(CGROUP "/memory.max", charged() + 8 * MIB);
	child = fork();
	CHECK(child >= 0);
	if (!child) {
		write_number(CGROUP "/cgroup.procs", getpid());
		REFUSED(try_create_qp(a, QP_OPTIONS(.depth = 65535)), ENOMEM);
		_exit(EXIT_SUCCESS);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
	CHECK(read_field(CGROUP "/memory.events", "max") > 0);

	/* Outside the cgroup there is room for it. */
	create_qp(a, .depth = 65535);
}
