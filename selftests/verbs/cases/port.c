// SPDX-License-Identifier: GPL-2.0
/* Port events. Taking the link down costs it its IPv6 addresses, so run this last. */
#include <net/if.h>
#include <sys/ioctl.h>

#include "fixture.h"

static void set_link(struct end *end, bool up)
{
	struct ibv_gid_entry entry;
	struct ifreq request = {};
	int fd;

	MUST(ibv_query_gid_ex(end->context, PORT, 0, &entry, 0));
	enter_netns(end);
	CHECK(if_indextoname(entry.ndev_ifindex, request.ifr_name));
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	MUST(ioctl(fd, SIOCGIFFLAGS, &request));
	request.ifr_flags = up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP;
	MUST(ioctl(fd, SIOCSIFFLAGS, &request));
	close(fd);
}

static enum ibv_port_state port_state(struct end *end)
{
	MUST(ibv_query_port(end->context, PORT, &end->link));
	return end->link.state;
}

TEST(link_down_and_up_are_announced)
{
	struct end watcher, unused;

	/* Each context gets every event, and waiting for one passes over the others. */
	open_ends(&watcher, a->port, &unused, b->port);
	set_link(a, false);
	expect_event(a, IBV_EVENT_PORT_ERR, NULL);
	CHECK_EQ(port_state(a), IBV_PORT_DOWN);
	expect_event(&watcher, IBV_EVENT_GID_CHANGE, NULL);
	set_link(a, true);
	expect_event(a, IBV_EVENT_PORT_ACTIVE, NULL);
	CHECK_EQ(port_state(a), IBV_PORT_ACTIVE);
}
