// SPDX-License-Identifier: GPL-2.0
/* Waiting, never for ever, for completions and events. */
#include <poll.h>

#include "fixture.h"

struct ibv_wc expect_wc(struct end *end, struct ibv_cq *cq, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	WAIT_UNTIL(ibv_poll_cq(cq, 1, &wc) == 1);
	if (wc.status != status)
		fail("request %lu on %s ended in '%s', not '%s'", wc.wr_id, end->port->device->name,
		     ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	CHECK_EQ(wc.wr_id, id);
	CHECK_EQ(wc.qp_num, (cq == end->scq ? end->qp : responder(end))->qp_num);
	return wc;
}

struct ibv_wc (expect_recv)(struct end *end, uint64_t id, uint32_t length)
{
	struct ibv_wc wc = expect_recv_status(end, id, IBV_WC_SUCCESS);

	CHECK_EQ(wc.opcode, IBV_WC_RECV);
	CHECK_EQ(wc.byte_len, length);
	return wc;
}

void (expect_no_completion)(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	usleep(QUIET);
	if (ibv_poll_cq(cq, 1, &wc))
		fail("request %lu ended in '%s', and should not have ended", wc.wr_id,
		     ibv_wc_status_str(wc.status));
}

bool readable(int fd, long timeout)
{
	struct pollfd request = { .fd = fd, .events = POLLIN };

	return poll(&request, 1, timeout / MSEC) == 1;
}

bool cq_event(struct ibv_cq *cq, long timeout)
{
	struct ibv_cq *source;
	void *context;

	if (!readable(cq->channel->fd, timeout))
		return false;
	MUST(ibv_get_cq_event(cq->channel, &source, &context));
	ibv_ack_cq_events(source, 1);
	CHECK(source == cq);
	return true;
}

bool async_event(struct end *end, enum ibv_event_type type, const void *object, long timeout)
{
	struct ibv_async_event event;

	while (readable(end->context->async_fd, timeout)) {
		MUST(ibv_get_async_event(end->context, &event));
		ibv_ack_async_event(&event);
		if (event.event_type != type)
			continue;
		/* The QP, CQ and SRQ pointers share a place in the union. */
		CHECK(!object || event.element.qp == object);
		return true;
	}
	return false;
}

void (expect_access_error)(struct end *end)
{
	expect_send_status(end, 0, IBV_WC_REM_ACCESS_ERR);
	expect_event(end->peer, IBV_EVENT_QP_ACCESS_ERR, responder(end->peer));
	expect_state(end, IBV_QPS_ERR);
	expect_failed_responder(end->peer);
}
