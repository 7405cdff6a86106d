// SPDX-License-Identifier: GPL-2.0
/*
 * The hardware source of timestamps, on the two netdevs of stamping_nic.
 *
 * Its clock is far from the system's and runs at another rate, and each of its
 * stamps says that the packet came AGE_US before it did. So a stamp shows by its
 * value whether the NIC made it, or it was converted, or it is in the wrong clock.
 */
#include <fcntl.h>
#include <net/if.h>
#include <linux/ethtool.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "stress.h"

#define SOURCE "timestamp_source"
/* The driver compares the NIC's clock with the system's this often. */
#define SAMPLING (100 * MSEC)
#define AGE NS(setting("AGE_US"))
/* Covers the clocks' difference in rate over AGE, and a conversion's error on a busy machine. */
#define SLACK (AGE / 4)

static void netdev_ioctl(struct end *end, unsigned long command, void *data)
{
	struct ifreq request = { .ifr_data = data };
	int fd, index = enter_netdev(end);

	CHECK(if_indextoname(index, request.ifr_name));
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	CHECK(!ioctl(fd, command, &request));
	close(fd);
}

static clockid_t open_nic_clock(struct end *end)
{
	struct ethtool_ts_info info = { .cmd = ETHTOOL_GET_TS_INFO };
	char path[32];
	int fd;

	netdev_ioctl(end, SIOCETHTOOL, &info);
	snprintf(path, sizeof(path), "/dev/ptp%d", info.phc_index);
	fd = open(path, O_RDWR);
	CHECK(fd >= 0);
	return ~(unsigned int)fd << 3 | 3;
}

static struct hwtstamp_config stamping(struct end *end)
{
	struct hwtstamp_config config = {};

	netdev_ioctl(end, SIOCGHWTSTAMP, &config);
	return config;
}

/* What a PTP daemon does when it starts. */
static void set_stamping(struct end *end, int transmit, int filter)
{
	netdev_ioctl(end, SIOCSHWTSTAMP, &(struct hwtstamp_config){ 0, transmit, filter });
}

static void expect_stamping(struct end *end, int transmit, int filter)
{
	CHECK_EQ(stamping(end).tx_type, transmit);
	CHECK_EQ(stamping(end).rx_filter, filter);
}

static void choose(struct end *end, const char *source)
{
	MUST(write_attribute(end, SOURCE, source));
	MUST(strcmp(read_attribute(end, SOURCE), source));
}

/* Undoes whatever an earlier case has left. */
static void start_afresh(struct end *end)
{
	choose(end, "software");
	set_stamping(end, HWTSTAMP_TX_OFF, HWTSTAMP_FILTER_NONE);
}

static clockid_t nic_clock;

static void use_nic_stamps(struct end *a, struct end *b)
{
	start_afresh(a);
	start_afresh(b);
	choose(a, "hardware");
	choose(b, "hardware");
	nic_clock = open_nic_clock(a);
	use_stamps(a, b);
}

static struct stamp read_clocks(void)
{
	return (struct stamp){ nanoseconds(nic_clock), nanoseconds(CLOCK_REALTIME) };
}

/* @stamp is of a time between @before and now, less @age. */
static void expect_aged(struct stamp stamp, struct stamp before, long age)
{
	struct stamp after = read_clocks();

	CHECK_BETWEEN(stamp.ticks + age, before.ticks - SLACK, after.ticks + SLACK);
	CHECK_BETWEEN(stamp.wall + age, before.wall - SLACK, after.wall + SLACK);
}

#define expect_from_nic(stamp, before) TRACED(expect_aged(stamp, before, AGE))
#define expect_converted(stamp, before) TRACED(expect_aged(stamp, before, 0))

struct counts {
	long from_nic, converted;
};

static struct counts counts_since(struct end *end, struct counts start)
{
	return (struct counts){ counter(end, "hw_stamps") - start.from_nic,
				counter(end, "converted_stamps") - start.converted };
}

#define counts_now(end) counts_since(end, (struct counts){})

static void expect_counts(struct end *end, struct counts start, long from_nic, long converted)
{
	struct counts counts = counts_since(end, start);

	CHECK_EQ(counts.from_nic, from_nic);
	CHECK_EQ(counts.converted, converted);
}

TEST(device_clock_is_the_nics)
{
	long before;

	use_nic_stamps(a, b);
	before = nanoseconds(nic_clock);
	CHECK(labs(before - nanoseconds(CLOCK_MONOTONIC)) > NS(1000 * SECOND));
	CHECK_BETWEEN(device_ticks(a), before, nanoseconds(nic_clock));
}

TEST(reliable_work_has_the_stamp_of_the_packet_that_completes_it)
{
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	struct counts at_a = counts_now(a), at_b = counts_now(b);

	use_nic_stamps(a, b);
	connect_ends(a, b);
	post_recv(b);
	for_each(opcode, opcodes) {
		struct stamp before = read_clocks();

		note("opcode %d", *opcode);
		post(a, *opcode, .length = LARGE);
		expect_from_nic(expect_stamp(a->scq), before);
		if (*opcode == IBV_WR_SEND)
			expect_from_nic(expect_stamp(b->rcq), before);
	}
	expect_data(b, 0, LARGE);
	expect_counts(a, at_a, ARRAY_SIZE(opcodes), 0);
	expect_counts(b, at_b, 1, 0);
}

TEST(unreliable_receives_have_the_nics_stamp_and_sends_a_converted_one)
{
	const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };
	struct counts at_a = counts_now(a), at_b = counts_now(b);

	use_nic_stamps(a, b);
	for_each(type, types) {
		struct stamp before;

		note("QP type %d", *type);
		connect_ends(a, b, .type = *type);
		before = read_clocks();
		start_exchange(a);
		expect_converted(expect_stamp(a->scq), before);
		expect_from_nic(expect_stamp(b->rcq), before);
	}
	ignore_data(b, 0, GRH);
	expect_counts(a, at_a, 0, 2);
	expect_counts(b, at_b, 2, 0);
}

TEST(work_that_no_packet_completes_is_converted)
{
	struct counts start = counts_now(a);
	struct end same_device;
	struct stamp before;

	use_nic_stamps(a, b);
	same_device = *a;
	connect_ends(a, &same_device);
	before = read_clocks();
	start_exchange(a);
	expect_converted(expect_stamp(a->scq), before);
	expect_converted(expect_stamp(a->rcq), before);

	post_recv(a);
	before = read_clocks();
	move_to(a, IBV_QPS_ERR);
	expect_converted(expect_stamp_of(a->rcq, 0, IBV_WC_WR_FLUSH_ERR), before);
	expect_counts(a, start, 0, 3);
}

TEST(cq_without_stamps_is_not_counted)
{
	struct ibv_cq *plain = a->scq;
	struct counts start = counts_now(a);

	use_nic_stamps(a, b);
	a->scq = plain;
	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_WRITE);
	expect_counts(a, start, 0, 0);
}

/* How far a flush's stamp is outside readings of the NIC's clock on both sides of it. */
static long conversion_error(struct end *a)
{
	long before = nanoseconds(nic_clock), ticks, after;

	post(a, IBV_WR_SEND);
	ticks = expect_stamp_of(a->scq, 0, IBV_WC_WR_FLUSH_ERR).ticks;
	after = nanoseconds(nic_clock);
	return ticks < before ? before - ticks : ticks > after ? ticks - after : 0;
}

/* Following the offset alone would leave a typical error of half a period's drift. */
TEST(conversion_follows_the_clocks_rate)
{
	long errors[41], drift = NS(SAMPLING) * setting("RATE_PPM") / 1000000;

	use_nic_stamps(a, b);
	connect_ends(a, b);
	move_to(a, IBV_QPS_ERR);
	usleep(3 * SAMPLING);
	for_each(error, errors) {
		*error = conversion_error(a);
		usleep(SAMPLING / 9);
	}
	CHECK_BETWEEN(median(errors, ARRAY_SIZE(errors)), 0, drift / 10);
}

TEST(step_of_the_nics_clock_moves_ticks_but_not_wall_values)
{
	const long steps[] = { 1000, -1000 };
	struct end flushing;

	use_nic_stamps(a, b);
	connect_ends(a, b);
	flushing = *b;
	create_qp(&flushing);
	move_to(&flushing, IBV_QPS_INIT);
	move_to(&flushing, IBV_QPS_ERR);
	for_each(step, steps) {
		struct stamp before;

		note("step of %ld s", *step);
		step_clock(nic_clock, *step);
		/* The driver has seen the step once it converts into the new time. */
		WAIT_UNTIL(conversion_error(&flushing) < SLACK);
		before = read_clocks();
		start_exchange(a);
		expect_from_nic(expect_stamp(b->rcq), before);
	}
}

/* A flush is stamped with the present, and a packet that comes soon after it with the past. */
TEST(stamp_that_would_run_backwards_is_raised_and_counts_as_converted)
{
	struct stamp flushed, received;
	struct counts counts;
	struct end flushing;
	long start;

	use_nic_stamps(a, b);
	connect_ends(a, b);
	flushing = *b;
	flushing.scq = b->rcq;
	create_qp(&flushing);
	move_to(&flushing, IBV_QPS_INIT);
	move_to(&flushing, IBV_QPS_ERR);
	do {
		counts = counts_now(b);
		start = now();
		post(&flushing, IBV_WR_SEND);
		flushed = expect_stamp_of(b->rcq, 0, IBV_WC_WR_FLUSH_ERR);
		start_exchange(a);
		received = expect_stamp(b->rcq);
	} while (NS(now() - start) > AGE / 2);
	CHECK_EQ(received.ticks, flushed.ticks);
	CHECK_EQ(received.wall, flushed.wall);
	expect_counts(b, counts, 0, 2);
}

/* Needs a NIC that misses some stamps. Each receive has a new CQ, so that none is raised. */
TEST(missed_stamps_are_converted_and_counted)
{
	const int receives = 8;
	struct counts start = counts_now(b), counts;
	long missed = 0;

	use_nic_stamps(a, b);
	for (int i = 0; i < receives; i++) {
		struct stamp before, stamp;

		b->rcq = create_extended_cq(b, 1, BOTH_STAMPS);
		connect_ends(a, b, .type = IBV_QPT_UC);
		before = read_clocks();
		start_exchange(a);
		stamp = expect_stamp(b->rcq);
		counts = counts_since(b, start);
		CHECK_EQ(counts.from_nic + counts.converted, i + 1);
		expect_aged(stamp, before, counts.converted > missed ? 0 : AGE);
		missed = counts.converted;
	}
	CHECK_BETWEEN(missed, 1, receives - 1);
}

TEST(stamping_is_turned_on_and_then_off_again)
{
	start_afresh(a);
	choose(a, "hardware");
	expect_stamping(a, HWTSTAMP_TX_OFF, HWTSTAMP_FILTER_ALL);
	choose(a, "software");
	expect_stamping(a, HWTSTAMP_TX_OFF, HWTSTAMP_FILTER_NONE);
}

TEST(daemon_that_stamps_every_packet_keeps_its_setting)
{
	start_afresh(a);
	set_stamping(a, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_ALL);
	choose(a, "hardware");
	expect_stamping(a, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_ALL);
	choose(a, "software");
	expect_stamping(a, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_ALL);
}

TEST(daemon_that_stamps_only_ptp_keeps_its_setting_and_hardware_is_refused)
{
	start_afresh(a);
	set_stamping(a, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_PTP_V2_EVENT);
	CHECK_EQ(write_attribute(a, SOURCE, "hardware"), EBUSY);
	MUST(strcmp(read_attribute(a, SOURCE), "software"));
	expect_stamping(a, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_PTP_V2_EVENT);
}

TEST(daemon_that_starts_later_keeps_its_setting_and_stamps_are_converted)
{
	struct counts start = counts_now(b);
	struct stamp before;

	use_nic_stamps(a, b);
	connect_ends(a, b);
	set_stamping(b, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_PTP_V2_EVENT);
	before = read_clocks();
	start_exchange(a);
	expect_converted(expect_stamp(b->rcq), before);
	expect_counts(b, start, 0, 1);

	CHECK_EQ(write_attribute(b, SOURCE, "software"), EBUSY);
	MUST(ibv_destroy_qp(b->qp));
	MUST(ibv_destroy_cq(b->scq));
	MUST(ibv_destroy_cq(b->rcq));
	choose(b, "software");
	expect_stamping(b, HWTSTAMP_TX_ON, HWTSTAMP_FILTER_PTP_V2_EVENT);
}
