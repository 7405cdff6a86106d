// SPDX-License-Identifier: GPL-2.0
/* A context, and its PDs, regions and device memory, used by another process. */

#include <fcntl.h>

#include "inject.h"
#include "stress.h"

static struct ibv_context *import_device(const struct end *end)
{
	return MADE(ibv_import_device(dup(end->context->cmd_fd)));
}

/* An end with @model's PD and region, and with CQs of its own. */
static void import_end(struct end *end, const struct end *model)
{
	*end = *model;
	end->context = import_device(model);
	end->pd = MADE(ibv_import_pd(end->context, model->pd->handle));
	end->mr = MADE(ibv_import_mr(end->pd, model->mr->handle));
	end->channel = NULL;
	end->scq = create_cq(end, 16);
	end->rcq = create_cq(end, 16);
}

TEST(qp_of_another_process_uses_the_pd_and_region)
{
	use_buffer(a, map(BUFFER, MAP_SHARED), FULL_ACCESS);
	in_child {
		struct end own, peer, unused;

		import_end(&own, a);
		CHECK(own.mr->lkey == a->mr->lkey && own.mr->rkey == a->mr->rkey);
		CHECK_EQ(own.mr->length, BUFFER);
		open_ends(&peer, b->port, &unused, a->port);
		connect_ends(&own, &peer);
		transfer(&own, IBV_WR_SEND, .length = LARGE);
		transfer(&peer, IBV_WR_RDMA_WRITE, .length = LARGE);
		MUST(ibv_destroy_qp(own.qp));
		ibv_unimport_mr(own.mr);
		ibv_unimport_pd(own.pd);
		MUST(ibv_close_device(own.context));
	}
	ignore_data(a, 0, BUFFER);
	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_READ);
}

TEST(device_memory_is_the_same_in_both)
{
	struct ibv_dm *dm = MADE(try_alloc_dm(a, 2 * SMALL));
	struct ibv_mr *mr = register_dm(a, dm, 4, SMALL);

	MUST(ibv_memcpy_to_dm(dm, 0, a->buf, 32));
	in_child {
		struct ibv_context *context = import_device(a);
		struct ibv_dm *same = MADE(ibv_import_dm(context, dm->handle));
		struct ibv_pd *pd = MADE(ibv_import_pd(context, a->pd->handle));

		CHECK_EQ(MADE(ibv_import_mr(pd, mr->handle))->length, SMALL);
		CHECK_EQ(ibv_memcpy_to_dm(same, 2 * SMALL - 2, a->buf, 4), EFAULT);
		MUST(ibv_memcpy_from_dm(b->buf, same, 0, 32));
		MUST(ibv_memcpy_to_dm(same, 32, b->buf, 32));
		ibv_unimport_dm(same);
	}
	MUST(ibv_memcpy_from_dm(b->buf, dm, 32, 32));
	expect_data(b, 0, 32);
}

TEST(objects_outlive_the_first_handles_and_the_importer_may_destroy_them)
{
	struct ibv_dm *dm = MADE(try_alloc_dm(a, SMALL));
	uint32_t dm_handle = dm->handle;
	struct end own;

	import_end(&own, a);
	ibv_unimport_dm(dm);
	MUST(ibv_close_device(a->context));
	connect_ends(&own, b);
	transfer(&own, IBV_WR_SEND);

	MUST(ibv_free_dm(MADE(ibv_import_dm(own.context, dm_handle))));
	REFUSED(ibv_import_dm(own.context, dm_handle), ENOENT);
	MUST(ibv_destroy_qp(own.qp));
	CHECK_EQ(ibv_dealloc_pd(own.pd), EBUSY);
	MUST(ibv_dereg_mr(own.mr));
	MUST(ibv_dealloc_pd(own.pd));
}

TEST(wrong_handle_is_refused)
{
	struct ibv_context *context = import_device(a);
	const uint32_t handles[] = { a->scq->handle, 4000, UINT32_MAX };
	struct ibv_pd *pd = MADE(ibv_import_pd(context, a->pd->handle));

	for_each(handle, handles) {
		note("handle %u", *handle);
		CHECK(!ibv_import_pd(context, *handle) && errno);
		CHECK(!ibv_import_mr(pd, *handle) && errno);
		REFUSED(ibv_import_dm(context, *handle), ENOENT);
	}
}

/* The command has no driver data, as from the stock provider. */
static void open_plain_context(int fd)
{
	uint32_t response[2];
	struct {
		uint32_t command;
		uint16_t in_words, out_words;
		uint64_t response;
	} get_context = { 0, sizeof(get_context) / 4, sizeof(response) / 4, (uintptr_t)response };

	CHECK(write(fd, &get_context, sizeof(get_context)) > 0);
}

TEST(file_with_no_context_or_another_providers_is_refused_and_stays_open)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", a->context->cmd_fd);
	fd = open(path, O_RDWR);
	CHECK(fd >= 0 && !ibv_import_device(fd));
	open_plain_context(fd);
	REFUSED(ibv_import_device(fd), EPROTONOSUPPORT);
	MUST(close(fd));
}

TEST(rule_fails_it)
{
	clear_rules(a, b);
	inject(a, "fail_verb verb=import_device errno=EPERM");
	REFUSED(ibv_import_device(a->context->cmd_fd), EPERM);
	import_device(a);
}
