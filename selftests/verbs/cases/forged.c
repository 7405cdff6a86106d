// SPDX-License-Identifier: GPL-2.0
/*
 * Packets that no sound peer would send, from b's IPv4 address to QPs of a in
 * every state. The caller has turned a's segmentation offload off.
 */
#include <endian.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "stress.h"

#define LIMIT (1000 * SECOND)
#define ROCE_PORT 4791
#define MTU 256
#define PSN 0xfffffd
/* The victims' peer. No QP has this number. */
#define GHOST 0xabcdef
/* In the word of a BTH that has the QP: the sender heeds the count in a NAK. */
#define IS_SELECTIVE (2 << 24)

/* Parts of a's buffer, each of SPAN bytes. All that may ever be sent is FILL. */
#define SPAN 1000
#define WRITABLE (1 * SLOT + 104)
#define READABLE (2 * SLOT + 104)
#define RECEIVE_AT (3 * SLOT + 104)
#define FILL 0x5a

/* Opcodes without their transport, and which of them have each header. */
#define OP(n) (1U << (n))
#define WITH_RETH (OP(6) | OP(10) | OP(11) | OP(12) | OP(28) | OP(29))
#define WITH_AETH (OP(13) | OP(15) | OP(16) | OP(17) | OP(18))
#define WITH_ATOMIC (OP(19) | OP(20))
#define WITH_WORD (OP(3) | OP(5) | OP(9) | OP(11) | OP(22) | OP(23))
#define NO_PAYLOAD (OP(12) | OP(17) | OP(18) | WITH_ATOMIC | OP(28))
#define FULL_PAYLOAD (OP(0) | OP(1) | OP(6) | OP(7) | OP(13) | OP(14))
enum {
	SEND_ONLY = 4, WRITE_FIRST = 6, WRITE_ONLY = 10, READ = 12, ACKNOWLEDGE = 17, ATOMIC_ACK = 18,
	FETCH_ADD = 20, FLUSH = 28, ATOMIC_WRITE = 29, UC = 0x20, UD = 0x60,
};

struct packet {
	struct iphdr ip;
	struct udphdr udp;
	struct {
		uint8_t opcode, flags;
		uint16_t pkey;
		uint32_t qpn, psn;
	} bth;
	uint8_t rest[1400];
};

static struct {
	int sender, tap;
	struct ibv_mr *writable, *readable;
	/* Keys that must open nothing. */
	uint32_t foreign, stale;
	struct ibv_qp ghost_qp;
	struct end ghost, victims[3];
	struct mix bystander;
	unsigned int answers, payloads;
} bed;

static void put(uint8_t **at, uint64_t value, int size)
{
	while (size--)
		*(*at)++ = value >> 8 * size;
}

static void put_target(uint8_t **at, const struct end *victim, bool reads)
{
	const struct ibv_mr *mr = reads != one_in(8) ? bed.readable : bed.writable;
	const uint32_t wrong = any_of(bed.foreign, bed.stale, mr->rkey ^ 1 << below(32), awkward());
	const uint64_t start = (uintptr_t)mr->addr;
	const uint64_t inside = start + any_of(0, 0, 0, SPAN - MTU, SPAN - 8);
	const uint64_t astray = any_of(start - 8, inside + 1, start + SPAN, (uintptr_t)victim->buf, -8);

	put(at, one_in(6) ? astray : inside, 8);
	put(at, one_in(6) ? wrong : mr->rkey, 4);
}

/* Half are whole requests, since one packet out of place ends a connection. */
static int pick_opcode(enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return SEND_ONLY + below(2);
	if (type == IBV_QPT_UC)
		return below(READ);
	return one_in(2) ? below(ATOMIC_WRITE + 1) : any_of(SEND_ONLY, WRITE_ONLY, READ, READ, FETCH_ADD);
}

/* Each field is mostly right, or few packets would get past the first check. */
static size_t forge(struct packet *packet, const struct end *victim, unsigned int nth)
{
	const enum ibv_qp_type type = victim->options.type;
	const int op = pick_opcode(type);
	uint32_t length = any_of(0, below(MTU), MTU), psn = PSN + any_of(nth, below(nth + 1));
	uint8_t *at = packet->rest;

	if (OP(op) & (NO_PAYLOAD | FULL_PAYLOAD | OP(ATOMIC_WRITE)))
		length = OP(op) & NO_PAYLOAD ? 0 : op == ATOMIC_WRITE ? 8 : MTU;
	if (one_in(10))
		length = any_of(1, MTU - 4, MTU + 4, SPAN + 4);

	packet->bth.opcode = op | (type == IBV_QPT_UD ? UD : type == IBV_QPT_UC ? UC : 0);
	packet->bth.flags = (-length & 3) << 4 | below(4) << 6;
	packet->bth.pkey = 0xffff;
	packet->bth.psn = htonl(below(2) << 31 | ((one_in(10) ? psn + awkward() : psn) & 0xffffff));
	if (type == IBV_QPT_UD)
		put(&at, (uint64_t)(one_in(6) ? awkward() : QKEY) << 32 | GHOST, 8);
	if (op == FLUSH)
		put(&at, below(64), 4);
	if (OP(op) & (WITH_RETH | WITH_ATOMIC))
		put_target(&at, victim, op == READ);
	if (OP(op) & WITH_RETH)
		put(&at, one_in(6) ? awkward() : op == WRITE_FIRST || op == READ ? 1 + below(SPAN) : length, 4);
	if (OP(op) & WITH_AETH)
		put(&at, any_of(0, 0, 0x20 + below(32), 0x60 + below(5), below(256)) << 24, 4);
	if (OP(op) & WITH_WORD)
		put(&at, any_of(bed.writable->rkey, awkward()), 4);
	for (int words = OP(op) & WITH_ATOMIC ? 2 : op == ATOMIC_ACK; words; words--)
		put(&at, awkward(), 8);
	for (uint32_t i = 0; i < ((length + 3) & ~3); i++)
		*at++ = ~FILL;

	if (one_in(8))
		((uint8_t *)&packet->bth)[below(sizeof(packet->bth) + 16)] = random();
	/* Whatever else is damaged, it is addressed to the victim. */
	packet->bth.qpn = htonl(any_of(0, 0, 1, below(64)) << 24 | victim->qp->qp_num);
	length = at - (uint8_t *)&packet->bth;
	return one_in(10) ? below(length) : length;
}

static uint32_t crc32(uint32_t crc, const void *bytes, size_t length)
{
	for (const uint8_t *byte = bytes; length--; byte++) {
		crc ^= *byte;
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (-(crc & 1) & 0xedb88320);
	}
	return crc;
}

static uint32_t icrc_of(struct packet masked, size_t length)
{
	masked.ip.tos = masked.ip.ttl = 0xff;
	masked.ip.check = masked.udp.check = 0xffff;
	masked.bth.qpn |= htonl(0xff000000);
	return htole32(~crc32(crc32(~0, &(int64_t){ -1 }, 8), &masked, length));
}

/* Sends the @length bytes from the BTH on. */
static void send_packet(const struct end *victim, struct packet packet, size_t length, bool is_spoilt)
{
	struct sockaddr_in to = { .sin_family = AF_INET };
	uint32_t icrc;

	length += offsetof(struct packet, bth);
	packet.ip = (struct iphdr){ .version = 4, .ihl = 5, .id = 1, .ttl = 1, .protocol = IPPROTO_UDP };
	packet.udp = (struct udphdr){ .source = htons(0xc001), .dest = htons(ROCE_PORT) };
	memcpy(&packet.ip.saddr, bed.ghost.gid.raw + 12, 4);
	memcpy(&packet.ip.daddr, victim->gid.raw + 12, 4);
	to.sin_addr.s_addr = packet.ip.daddr;
	packet.ip.tot_len = htons(length + sizeof(icrc));
	packet.udp.len = htons(length + sizeof(icrc) - sizeof(packet.ip));
	icrc = icrc_of(packet, length) ^ is_spoilt;
	memcpy((void *)&packet + length, &icrc, sizeof(icrc));
	CHECK(sendto(bed.sender, &packet, length + sizeof(icrc), 0, (void *)&to, sizeof(to)) > 0);
}

static void send_forgery(const struct end *victim, unsigned int nth)
{
	struct packet packet = {};
	const size_t length = forge(&packet, victim, nth);

	send_packet(victim, packet, length, one_in(20));
}

/* Every byte that is not a header's field must be FILL, or zero. */
static void check_answer(const struct packet *packet, size_t length)
{
	const int op = packet->bth.opcode & 31, pad = packet->bth.flags >> 4 & 3;
	const bool datagram = (packet->bth.opcode & UD) == UD;
	const uint8_t *at = packet->rest, *icrc = (const uint8_t *)packet + length - 4;

	note("an answer with opcode %#x, of %zu bytes", packet->bth.opcode, length);
	CHECK_EQ(ntohs(packet->ip.tot_len), length);
	MUST(memcmp(icrc, &(uint32_t){ icrc_of(*packet, length - 4) }, 4));
	CHECK_EQ(packet->bth.flags & 0x0f, 0);
	CHECK_EQ(ntohl(packet->bth.psn) & 0x7f000000, 0);
	CHECK(!datagram || at[4] == 0);

	at += 8 * datagram + 16 * !!(OP(op) & WITH_RETH) + 4 * !!(OP(op) & WITH_AETH) +
	      28 * !!(OP(op) & WITH_ATOMIC) + 8 * (op == ATOMIC_ACK);
	CHECK(at + pad <= icrc && (at == icrc || !(OP(op) & NO_PAYLOAD)));
	bed.answers++;
	bed.payloads += at < icrc && OP(op) & WITH_AETH;
	for (; at < icrc; at++)
		CHECK_EQ(*at, at < icrc - pad ? FILL : 0);
}

static void check_answers(void)
{
	struct packet packet;
	ssize_t length;

	while ((length = recv(bed.tap, &packet, sizeof(packet), MSG_DONTWAIT)) > 0) {
		if (packet.ip.protocol == IPPROTO_UDP && packet.udp.dest == htons(ROCE_PORT) &&
		    (ntohl(packet.bth.qpn) & 0xffffff) == GHOST) {
			const bool is_gap = packet.bth.opcode == ACKNOWLEDGE && packet.rest[0] == 0x60;
			const uint32_t hint = is_gap ? 0x3f : packet.bth.opcode == READ ? 3 : 2;

			CHECK_EQ(ntohl(packet.bth.qpn) & ~(hint << 24), GHOST);
			check_answer(&packet, length);
		}
	}
}

static void set_up(struct end *a, struct end *b)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	struct sockaddr_ll netdev = { AF_PACKET, htons(ETH_P_IP), enter_netdev(b), 0, 0, 0, {} };
	struct ibv_ah_attr address = address_of(a, b->gid);
	struct ibv_mr *stale = register_buffer(a, FULL_ACCESS);
	const int writes = IBV_ACCESS_LOCAL_WRITE | (REMOTE_ACCESS & ~IBV_ACCESS_REMOTE_READ);

	CHECK(is_ipv4(a));
	bed.sender = socket(AF_INET, SOCK_RAW, IPPROTO_RAW);
	bed.tap = socket(AF_PACKET, SOCK_DGRAM, 0);
	MUST(bind(bed.tap, (void *)&netdev, sizeof(netdev)));

	memset(a->buf + READABLE, FILL, SPAN);
	ignore_data(a, READABLE, SPAN);
	bed.readable = MADE(ibv_reg_mr(a->pd, a->buf + READABLE, SPAN, IBV_ACCESS_REMOTE_READ));
	bed.writable = MADE(ibv_reg_mr(a->pd, a->buf + WRITABLE, SPAN, writes));
	bed.foreign = MADE(ibv_reg_mr(MADE(ibv_alloc_pd(a->context)), a->buf, BUFFER, FULL_ACCESS))->rkey;
	bed.stale = stale->rkey;
	MUST(ibv_dereg_mr(stale));

	bed.ghost_qp.qp_num = GHOST;
	bed.ghost = (struct end){ .gid = b->gid, .qp = &bed.ghost_qp, .mr = b->mr, .options.psn = PSN };
	a->peer = &bed.ghost;
	a->ah = MADE(ibv_create_ah(a->pd, &address));
	for (int i = 0; i < 3; i++) {
		bed.victims[i] = *a;
		create_qp(&bed.victims[i], .type = types[i], .mtu = IBV_MTU_256, .psn = PSN);
	}
	open_mix(&bed.bystander, b, a);
	connect_mix(&bed.bystander, 18, 7);
}

static void walk_to(struct end *victim, enum ibv_qp_state last)
{
	move_to(victim, IBV_QPS_RESET);
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= last; state++)
		move_to(victim, state);
}

/* Returns how many of the victims' completions were successes. */
static int assail(struct end *victim, int packets)
{
	int successes = 0;
	struct ibv_wc wc;

	for (int nth = 0; nth < packets; nth++)
		send_forgery(victim, nth);
	check_answers();
	while (ibv_poll_cq(victim->scq, 1, &wc) || ibv_poll_cq(victim->rcq, 1, &wc))
		successes += wc.status == IBV_WC_SUCCESS;
	return successes;
}

static void expect_bystander_to_work(void)
{
	advance_mix(&bed.bystander);
	drain_mix(&bed.bystander);
	CHECK(!bed.bystander.broken);
	check_answers();
}

LONG_TEST(qps_that_are_not_receiving_stay_silent, LIMIT)
{
	const enum ibv_qp_state states[] = { IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_ERR };

	set_up(a, b);
	for_each(victim, bed.victims) {
		for_each(state, states) {
			/* It has been connected, so only its state speaks against the packets. */
			walk_to(victim, IBV_QPS_RTS);
			if (*state == IBV_QPS_INIT)
				walk_to(victim, *state);
			post_recv(victim, .at = RECEIVE_AT, .length = SPAN);
			if (*state != IBV_QPS_INIT)
				move_to(victim, *state);
			for (int round = 0; round < amount(10, 500); round++)
				CHECK_EQ(assail(victim, 2), 0);
			expect_bystander_to_work();
			CHECK_EQ(query_qp(victim).qp_state, *state);
		}
	}
	CHECK_EQ(bed.answers, 0);
}

static void send_empty_write(const struct end *victim, int nth)
{
	struct packet packet = {
		.bth = { WRITE_ONLY, 0, 0xffff, htonl(IS_SELECTIVE | victim->qp->qp_num),
			 htonl((PSN + nth) & 0xffffff) },
	};

	send_packet(victim, packet, sizeof(packet.bth) + 16, false);
}

LONG_TEST(no_more_early_packets_are_kept_than_the_limit, LIMIT)
{
	const int limit = 4096;
	struct end *victim = &bed.victims[0];
	long overflows = counter(a, "keep_overflows");
	int next = 0;

	set_up(a, b);
	walk_to(victim, IBV_QPS_RTS);
	/* They would be given up if the gap stood still, so it shrinks by one for every hundred. */
	for (int i = 0; i < limit + 10; i++) {
		if (i % 100 == 0)
			send_empty_write(victim, next++);
		send_empty_write(victim, 50 + i);
	}
	while (next < 50)
		send_empty_write(victim, next++);
	WAIT_UNTIL(query_qp(victim).rq_psn == ((PSN + 50 + limit) & 0xffffff));
	CHECK_EQ(counter(a, "keep_overflows"), overflows + 10);
}

/* Gives a victim work for forged responses to be matched with. */
static void post_request(struct end *victim)
{
	const bool reliable = victim->options.type == IBV_QPT_RC;

	if (reliable && one_in(2))
		post(victim, any_of(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD), .at = RECEIVE_AT,
		     .length = any_of(1, MTU, SPAN));
	else
		post(victim, IBV_WR_SEND, .at = READABLE, .length = below(MTU));
}

static void run_episode(struct end *victim, int *successes)
{
	const enum ibv_qp_state state = any_of(IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_RTS, IBV_QPS_SQD);

	walk_to(victim, state == IBV_QPS_RTR ? state : IBV_QPS_RTS);
	for (int i = below(3); i > 0; i--)
		post_recv(victim, .at = RECEIVE_AT, .length = any_of(SMALL, SPAN));
	for (int i = below(3); i > 0 && state != IBV_QPS_RTR; i--)
		post_request(victim);
	/* A late packet of the last episode may have put it in error. */
	if (state == IBV_QPS_SQD)
		ibv_modify_qp(victim->qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
	*successes += assail(victim, 6);
}

static const char *const refusals[] = {
	"malformed_pkts", "icrc_errors", "bad_qkey_pkts", "remote_access_err", "invalid_request_err",
};

/* Whether the packets have been good enough to get in, and bad enough for each refusal. */
static bool has_gone_deep(struct end *a, const long *before)
{
	for_each(name, refusals)
		if (counter(a, *name) == before[name - refusals])
			return false;
	return bed.payloads && memcmp(a->buf + WRITABLE, a->shadow + WRITABLE, SPAN) &&
	       memcmp(a->buf + RECEIVE_AT, a->shadow + RECEIVE_AT, SPAN);
}

LONG_TEST(live_qps_give_only_what_was_granted, LIMIT)
{
	long before[ARRAY_SIZE(refusals)];
	int successes = 0, episode;

	set_up(a, b);
	for_each(name, refusals)
		before[name - refusals] = counter(a, *name);
	for (episode = 0; episode < amount(200, 10000) || !has_gone_deep(a, before); episode++) {
		run_episode(&bed.victims[any_of(0, 0, 0, 1, 2)], &successes);
		if (episode % 32 == 0)
			expect_bystander_to_work();
	}
	printf("# %d episodes drew %u answers, %u with data, and %d completions\n", episode,
	       bed.answers, bed.payloads, successes);

	for_each(victim, bed.victims)
		MUST(ibv_destroy_qp(victim->qp));
	expect_bystander_to_work();
	ignore_data(a, WRITABLE, SPAN);
	ignore_data(a, RECEIVE_AT, SPAN);
}
