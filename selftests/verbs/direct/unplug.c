// SPDX-License-Identifier: GPL-2.0
/* Deletes a's link, so it must be the last case to run on it. */
#include "direct.h"

TEST(link_is_deleted_under_a_watched_qp_with_stamps)
{
	char command[128];
	struct queues queues;

	use_stamps(a, b);
	watch_new_qps();
	connect_ends(a, b);
	queues = queues_of(a);
	/* With no receive, it is still being retried when the link goes. */
	CHECK(post_directly(a, &queues.send, IBV_WR_SEND, 0, 0));
	expect_no_completion(a->scq);

	snprintf(command, sizeof(command), "rdma link delete %s", a->port->device->name);
	MUST(system(command));
	expect_event(a, IBV_EVENT_DEVICE_FATAL, NULL);
	post_recv(b);
	post_directly(a, &queues.send, IBV_WR_RDMA_WRITE, 1, SMALL);
	usleep(QUIET);
	expect_untouched(b);
}
