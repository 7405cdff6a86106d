// SPDX-License-Identifier: GPL-2.0
/* Unreliable datagrams. */
#include <netinet/ip.h>

#include "fixture.h"

/* UDP header, BTH, DETH and ICRC. */
#define OVERHEAD (8 + 12 + 8 + 4)

TEST(datagram_of_every_size_is_intact)
{
	connect_ends(a, b, .type = IBV_QPT_UD);

	const int sizes[] = { 0, 1, 2, 3, path_mtu(a) - 1, path_mtu(a) };

	for_each(size, sizes) {
		transfer(a, IBV_WR_SEND, .length = *size);
		transfer(a, IBV_WR_SEND_WITH_IMM, .length = *size);
	}
	transfer(a, IBV_WR_SEND, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
}

TEST(grh_holds_the_ip_header)
{
	const struct iphdr *ip = (void *)(b->buf + GRH - sizeof(*ip));
	const struct ibv_grh *grh = (void *)b->buf;

	connect_ends(a, b, .type = IBV_QPT_UD);
	transfer(a, IBV_WR_SEND, .length = 64);
	if (is_ipv4(a)) {
		CHECK_EQ(ip->version, 4);
		CHECK_EQ(ip->protocol, IPPROTO_UDP);
		CHECK_EQ(ntohs(ip->tot_len), sizeof(*ip) + OVERHEAD + 64);
		MUST(memcmp(&ip->saddr, a->gid.raw + 12, 4));
		MUST(memcmp(&ip->daddr, b->gid.raw + 12, 4));
	} else {
		CHECK_EQ(ntohl(grh->version_tclass_flow) >> 28, 6);
		CHECK_EQ(grh->next_hdr, IPPROTO_UDP);
		CHECK_EQ(ntohs(grh->paylen), OVERHEAD + 64);
		MUST(memcmp(&grh->sgid, &a->gid, sizeof(a->gid)));
		MUST(memcmp(&grh->dgid, &b->gid, sizeof(b->gid)));
	}
}

/* For IPv4, libibverbs checks the header's checksum on the way. */
TEST(reply_can_be_addressed_from_the_completion)
{
	struct ibv_wc wc;

	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	complete(a, IBV_WR_SEND);
	wc = expect_recv(b, 0, GRH + SMALL);
	ignore_data(b, 0, GRH + SMALL);
	b->ah = MADE(ibv_create_ah_from_wc(b->pd, &wc, (void *)b->buf, PORT));
	transfer(b, IBV_WR_SEND, .qpn = wc.src_qp);
}

/* The one receive that is posted goes to a later, good datagram. */
static void expect_dropped(struct end *a, struct end *b)
{
	expect_no_completion(b->rcq);
	complete(a, IBV_WR_SEND, .at = SLOT, .length = 9);
	expect_recv(b, 0, GRH + 9);
	ignore_data(b, 0, GRH);
	expect_bytes(b, GRH, a->shadow + SLOT, 9);
}

TEST(wrong_qkey_is_dropped)
{
	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	complete(a, IBV_WR_SEND, .qkey = QKEY + 1);
	expect_dropped(a, b);
}

TEST(qkey_with_the_top_bit_set_means_the_qps_own)
{
	skip_on_rxe(a, "rxe always sends the request's Q_Key");
	connect_ends(a, b, .type = IBV_QPT_UD);
	transfer(a, IBV_WR_SEND, .qkey = 0x80000000);
}

TEST(datagram_with_no_receive_is_dropped)
{
	connect_ends(a, b, .type = IBV_QPT_UD);
	complete(a, IBV_WR_SEND);
	/* Nothing tells the sender when it has arrived. */
	usleep(3 * QUIET);
	post_recv(b);
	expect_dropped(a, b);
}

/* Cards report a length error; the specification asks for silence. */
TEST(datagram_above_the_mtu_is_not_sent)
{
	struct ibv_wc wc;

	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	post(a, IBV_WR_SEND, .length = path_mtu(a) + 1);
	WAIT_UNTIL(ibv_poll_cq(a->scq, 1, &wc));
	CHECK(wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_LOC_LEN_ERR);
	expect_no_completion(b->rcq);
}

/* Whether or not the receive completes in error, nothing lands past its end. */
TEST(receive_with_no_room_for_the_grh_is_not_overrun)
{
	struct ibv_wc wc;

	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b, .length = GRH + SMALL - 1);
	complete(a, IBV_WR_SEND);
	usleep(3 * QUIET);
	if (ibv_poll_cq(b->rcq, 1, &wc))
		CHECK_EQ(wc.status, IBV_WC_LOC_LEN_ERR);
	ignore_data(b, 0, GRH + SMALL - 1);
}

TEST(send_error_stops_only_the_send_queue)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	connect_ends(a, b, .type = IBV_QPT_UD);
	post(a, IBV_WR_SEND, .lkey = a->mr->lkey ^ 1);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
	expect_state(a, IBV_QPS_SQE);
	transfer(b, IBV_WR_SEND);
	move_to(a, IBV_QPS_RTS);
	transfer(a, IBV_WR_SEND);
}

TEST(address_handle_of_another_pd_is_an_operation_error)
{
	struct ibv_ah_attr address = address_of(a, b->gid);

	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b);
	post(a, IBV_WR_SEND, .ah = MADE(ibv_create_ah(MADE(ibv_alloc_pd(a->context)), &address)));
	expect_send_status(a, 0, IBV_WC_LOC_QP_OP_ERR);
	expect_no_completion(b->rcq);
}
