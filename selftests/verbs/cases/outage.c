// SPDX-License-Identifier: GPL-2.0
/* A netdev that changes under checked traffic. It loses its IPv6 addresses on the way. */
#include <net/if.h>
#include <sys/ioctl.h>

#include "stress.h"

#define LIMIT (600 * SECOND)
#define ROUNDS amount(2, 40)

static struct ifreq netdev;
static int control;

/* One has retries enough to ride out a short outage, and the other has not. */
static struct mix mixes[2];
static const uint8_t retries[] = { 7, 0 };

static void start_traffic(struct end *a, struct end *b)
{
	CHECK(if_indextoname(enter_netdev(a), netdev.ifr_name));
	control = socket(AF_INET, SOCK_DGRAM, 0);
	open_mix(&mixes[0], b, a);
	open_mix(&mixes[1], a, b);
	for_each(mix, mixes)
		mix->broken = true;
}

static bool advance_all(void)
{
	for_each(mix, mixes)
		advance_mix(mix);
	return true;
}

static bool reaches(struct mix *mix, unsigned int verified)
{
	if (mix->broken)
		connect_mix(mix, SHORT_TIMEOUT + 2, retries[mix - mixes]);
	advance_all();
	return mix->verified >= verified;
}

/* Leaves work in flight. */
static void expect_traffic(void)
{
	for_each(mix, mixes) {
		unsigned int goal = mix->verified + 2 * MIX_DEPTH + below(MIX_DEPTH);

		WAIT_UP_TO(3 * PATIENCE, reaches(mix, goal));
	}
}

/* Odd rounds are over at once, and even ones last until the weaker connection gives up. */
static void endure(int round)
{
	advance_all();
	if (round % 2 == 0)
		WAIT_UNTIL(advance_all() && mixes[1].broken);
}

static void set_up(bool up)
{
	MUST(ioctl(control, SIOCGIFFLAGS, &netdev));
	netdev.ifr_flags = up ? netdev.ifr_flags | IFF_UP : netdev.ifr_flags & ~IFF_UP;
	MUST(ioctl(control, SIOCSIFFLAGS, &netdev));
}

static void set_mtu(struct end *end, int mtu, enum ibv_mtu expected)
{
	struct ibv_port_attr link;

	netdev.ifr_mtu = mtu;
	MUST(ioctl(control, SIOCSIFMTU, &netdev));
	MUST(ibv_query_port(end->context, PORT, &link));
	CHECK_EQ(link.active_mtu, expected);
}

LONG_TEST(mtu_changes_under_load, LIMIT)
{
	CHECK_EQ(a->link.active_mtu, IBV_MTU_1024);
	start_traffic(a, b);
	for (int round = 0; round < ROUNDS; round++) {
		expect_traffic();
		set_mtu(a, 700, IBV_MTU_512);
		endure(round);
		set_mtu(a, 1500, IBV_MTU_1024);
	}
	expect_traffic();
	for_each(mix, mixes)
		drain_mix(mix);
}

static bool port_is_active(struct end *end)
{
	MUST(ibv_query_port(end->context, PORT, &end->link));
	return end->link.state == IBV_PORT_ACTIVE;
}

LONG_TEST(link_flaps_under_load, LIMIT)
{
	start_traffic(a, b);
	for (int round = 0; round < ROUNDS; round++) {
		expect_traffic();
		set_up(false);
		expect_event(a, IBV_EVENT_PORT_ERR, NULL);
		endure(round);
		set_up(true);
		expect_event(a, IBV_EVENT_PORT_ACTIVE, NULL);
		WAIT_UNTIL(port_is_active(b));
	}
	expect_traffic();
	for_each(mix, mixes)
		drain_mix(mix);
}
