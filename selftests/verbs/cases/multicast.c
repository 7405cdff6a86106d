// SPDX-License-Identifier: GPL-2.0
/* UD multicast, from a to members on b. */
#include <rdma/rdma_cma.h>

#include "fixture.h"

#define MULTICAST_QPN 0xffffff
#define RXE_JOINS_NO_GROUP "rxe adds a MAC filter on attach, but does not join the IP group"

static void address_group(struct end *a, union ibv_gid group)
{
	struct ibv_ah_attr address = address_of(a, group);

	a->ah = MADE(ibv_create_ah(a->pd, &address));
}

static void expect_datagram(struct end *member, struct end *sender, size_t at)
{
	CHECK_EQ(expect_recv(member, 0, GRH + SMALL).src_qp, sender->qp->qp_num);
	ignore_data(member, at, GRH);
	expect_bytes(member, at + GRH, sender->shadow, SMALL);
}

TEST(each_attached_qp_gets_one_copy_until_it_detaches)
{
	union ibv_gid group = multicast_gid(a, 1);
	struct end other = *b;

	skip_on_rxe(b, RXE_JOINS_NO_GROUP);
	other.rcq = create_cq(b, 4);
	connect_ends(a, &other, .type = IBV_QPT_UD);
	connect_ends(a, b, .type = IBV_QPT_UD);
	address_group(a, group);
	MUST(ibv_attach_mcast(b->qp, &group, 0));
	MUST(ibv_attach_mcast(b->qp, &group, 0));
	MUST(ibv_attach_mcast(other.qp, &group, 0));

	post_recv(b);
	post_recv(b);
	post_recv(&other, .at = SLOT);
	complete(a, IBV_WR_SEND, .qpn = MULTICAST_QPN);
	expect_datagram(b, a, 0);
	expect_datagram(&other, a, SLOT);

	MUST(ibv_detach_mcast(b->qp, &group, 0));
	post_recv(&other, .at = 2 * SLOT);
	complete(a, IBV_WR_SEND, .qpn = MULTICAST_QPN);
	expect_datagram(&other, a, 2 * SLOT);
	expect_no_completion(b->rcq);
}

TEST(other_groups_are_not_heard)
{
	union ibv_gid group = multicast_gid(a, 2);

	skip_on_rxe(b, RXE_JOINS_NO_GROUP);
	connect_ends(a, b, .type = IBV_QPT_UD);
	MUST(ibv_attach_mcast(b->qp, &group, 0));
	address_group(a, group);
	transfer(a, IBV_WR_SEND, .qpn = MULTICAST_QPN);
	post_recv(b);
	address_group(a, multicast_gid(a, 3));
	complete(a, IBV_WR_SEND, .qpn = MULTICAST_QPN);
	expect_no_completion(b->rcq);
}

static struct sockaddr_in ipv4_of(union ibv_gid gid)
{
	struct sockaddr_in address = { .sin_family = AF_INET };

	memcpy(&address.sin_addr, gid.raw + 12, sizeof(address.sin_addr));
	return address;
}

/* Moves @end to librdmacm's own context, with a QP that has joined the group. */
static struct rdma_ud_param join(struct end *end, union ibv_gid group)
{
	struct sockaddr_in source = ipv4_of(end->gid), destination = ipv4_of(group);
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_UD, .cap = { 4, 4, 1, 1, 0 } };
	struct rdma_event_channel *channel;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	enter_netns(end);
	channel = MADE(rdma_create_event_channel());
	MUST(rdma_create_id(channel, &id, NULL, RDMA_PS_UDP));
	MUST(rdma_bind_addr(id, (struct sockaddr *)&source));
	MUST(rdma_create_qp(id, NULL, &init));
	MUST(rdma_join_multicast(id, (struct sockaddr *)&destination, NULL));
	CHECK(readable(channel->fd, PATIENCE));
	MUST(rdma_get_cm_event(channel, &event));
	CHECK_EQ(event->event, RDMA_CM_EVENT_MULTICAST_JOIN);

	end->pd = id->pd;
	end->qp = id->qp;
	end->scq = id->send_cq;
	end->rcq = id->recv_cq;
	end->mr = register_buffer(end, IBV_ACCESS_LOCAL_WRITE);
	end->ah = MADE(ibv_create_ah(end->pd, &event->param.ud.ah_attr));
	return event->param.ud;
}

TEST(members_that_join_through_rdma_cm_hear_each_other)
{
	struct rdma_ud_param group;

	if (!is_ipv4(a))
		skip("rdma_cm joins only IPv4 groups on RoCE v2");
	join(b, multicast_gid(b, 4));
	group = join(a, multicast_gid(a, 4));
	transfer(a, IBV_WR_SEND, .qpn = group.qp_num, .qkey = group.qkey);
}
