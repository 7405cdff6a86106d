// SPDX-License-Identifier: GPL-2.0
/* Parent and thread domains. */
#include <pthread.h>

#include "fixture.h"

static struct ibv_pd *make_parent_domain(struct end *end, struct ibv_td *td)
{
	struct ibv_parent_domain_init_attr init = { .pd = end->pd, .td = td };

	return MADE(ibv_alloc_parent_domain(end->context, &init));
}

static struct ibv_td *make_thread_domain(struct end *end)
{
	return MADE(ibv_alloc_td(end->context, &(struct ibv_td_init_attr){}));
}

static struct ibv_cq *create_single_threaded_cq(struct end *end)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 64,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
		.parent_domain = end->pd,
	};

	return ibv_cq_ex_to_cq(MADE(ibv_create_cq_ex(end->context, &init)));
}

static void use_thread_domains(struct end *a, struct end *b)
{
	/* a's region stays in the PD, and b's is made in the parent domain. */
	a->pd = make_parent_domain(a, make_thread_domain(a));
	b->pd = make_parent_domain(b, make_thread_domain(b));
	b->mr = register_buffer(b, FULL_ACCESS);
	a->scq = create_single_threaded_cq(a);
	b->rcq = create_single_threaded_cq(b);
}

TEST(objects_of_a_thread_domain_carry_traffic)
{
	struct stream stream = { .from = a, .count = 100 };

	use_thread_domains(a, b);
	connect_ends(a, b);
	WAIT_UNTIL(advance(&stream));
	create_srq(b, 4);
	connect_ends(a, b, .type = IBV_QPT_UD);
	transfer(a, IBV_WR_SEND);
}

static _Atomic long locks_taken;

/* The provider's calls come here, since the program precedes the C library. */
int pthread_spin_lock(pthread_spinlock_t *lock)
{
	locks_taken++;
	while (pthread_spin_trylock(lock))
		sched_yield();
	return 0;
}

static long locks_for_a_send(struct end *a, struct end *b)
{
	long before;

	connect_ends(a, b);
	before = locks_taken;
	transfer(a, IBV_WR_SEND);
	return locks_taken - before;
}

TEST(thread_domain_takes_no_lock)
{
	CHECK(locks_for_a_send(a, b) >= 4);
	use_thread_domains(a, b);
	CHECK_EQ(locks_for_a_send(a, b), 0);
}

TEST(domains_are_busy_while_they_are_used)
{
	struct ibv_pd *pd = a->pd = MADE(ibv_alloc_pd(a->context));
	struct ibv_td *td = make_thread_domain(a);

	a->pd = make_parent_domain(a, td);
	CHECK_EQ(ibv_dealloc_td(td), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(pd), EBUSY);
	create_qp(a);
	CHECK_EQ(ibv_dealloc_pd(a->pd), EBUSY);
	MUST(ibv_destroy_qp(a->qp));
	MUST(ibv_dealloc_pd(a->pd));
	MUST(ibv_dealloc_td(td));
	MUST(ibv_dealloc_pd(pd));
}

#define THREADS 3
#define EACH 300

static _Atomic int next_id, polled, seen[THREADS * EACH];

static void *post_and_poll(void *argument)
{
	struct end *a = argument;
	struct ibv_wc wc;

	for (int i = 0; i < EACH; i++)
		post(a, IBV_WR_RDMA_WRITE, .id = next_id++, .length = 0);
	while (polled < THREADS * EACH) {
		if (ibv_poll_cq(a->scq, 1, &wc) != 1)
			continue;
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
		CHECK_EQ(seen[wc.wr_id]++, 0);
		polled++;
	}
	return NULL;
}

TEST(parent_domain_with_no_thread_domain_is_still_safe_for_threads)
{
	pthread_t threads[THREADS];

	a->pd = make_parent_domain(a, NULL);
	a->scq = create_cq(a, THREADS * EACH);
	connect_ends(a, b, .depth = THREADS * EACH);
	for_each(thread, threads)
		MUST(pthread_create(thread, NULL, post_and_poll, a));
	for_each(thread, threads)
		MUST(pthread_join(*thread, NULL));
	expect_no_completion(a->scq);
}
