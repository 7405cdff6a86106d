// SPDX-License-Identifier: GPL-2.0
/*
 * Splits the latency of an RDMA WRITE at its completion's timestamp. Before that
 * it was on the wire, there and back; after that it was waiting to be polled.
 */
#include <sys/param.h>
#include <time.h>

#include "example.h"

#define MAX_SAMPLES 100000
#define BUCKETS 25
#define BAR 24

static const char usage[] =
	"usage: latency_probe [-s] [-c] [-n SAMPLES] [-w MICROSECONDS] [-p PORT] SERVER-ADDRESS\n"
	"  -s  be the server\n"
	"  -c  connect through rdma_cm, not a socket\n"
	"  -n  how many writes to time (1000)\n"
	"  -w  sleep this long before each poll, as if busy with other work (0)\n"
	"  -p  the server's port (18515)\n";

static long samples = 1000, pause_us;
static long on_wire[MAX_SAMPLES], waiting[MAX_SAMPLES];

/* The wall-clock form of a stamp compares with this, whichever clock the device has. */
static long wall_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static int take_sample(struct connection *c, long n)
{
	const struct request write = { IBV_WR_RDMA_WRITE, 0, 0, c->memory.size };
	long posted = wall_clock(), completed, polled;
	int error;

	if (post(c, &write))
		return -1;
	do {
		if (pause_us)
			usleep(pause_us);
		error = ibv_start_poll(c->cq, &(struct ibv_poll_cq_attr){});
	} while (error == ENOENT);
	if (check(error, "ibv_start_poll"))
		return -1;
	polled = wall_clock();
	completed = ibv_wc_read_completion_wallclock_ns(c->cq);
	error = check_completion(c->cq->status);
	ibv_end_poll(c->cq);

	on_wire[n] = completed - posted;
	waiting[n] = polled - completed;
	return error;
}

/* Bucket n holds times of less than 2^n microseconds. The last holds all the rest. */
static int bucket_of(long nanoseconds)
{
	int bucket = 0;

	while (bucket < BUCKETS - 1 && nanoseconds >= 1000L << bucket)
		bucket++;
	return bucket;
}

static void print_bar(const long *times, int bucket, int width)
{
	long count = 0;

	for (long n = 0; n < samples; n++)
		count += bucket_of(times[n]) == bucket;
	printf(" %6ld %-*.*s", count, width, (int)((count * BAR + samples - 1) / samples),
	       "########################");
}

static int by_value(const void *left, const void *right)
{
	return (*(long *)left > *(long *)right) - (*(long *)left < *(long *)right);
}

static void print_histogram(void)
{
	int first, last;

	qsort(on_wire, samples, sizeof(long), by_value);
	qsort(waiting, samples, sizeof(long), by_value);
	first = bucket_of(MIN(on_wire[0], waiting[0]));
	last = bucket_of(MAX(on_wire[samples - 1], waiting[samples - 1]));

	printf("%11s %-*s %s\n", "under", BAR + 7, "   on the wire", "   waiting to be polled");
	for (int bucket = first; bucket <= last; bucket++) {
		printf("%8ld us", 1L << bucket);
		print_bar(on_wire, bucket, BAR);
		print_bar(waiting, bucket, 0);
		putchar('\n');
	}
	printf("medians: %ld us on the wire, %ld us waiting\n", on_wire[samples / 2] / 1000,
	       waiting[samples / 2] / 1000);
}

static int client(struct connection *c)
{
	for (long n = 0; n < samples; n++)
		if (take_sample(c, n))
			return -1;
	print_histogram();
	return 0;
}

static int server(struct connection *c)
{
	peer_hangs_up(c, -1);
	return 0;
}

static bool parse(long *value, long least, long most)
{
	char *rest;

	*value = strtol(optarg, &rest, 10);
	return rest != optarg && !*rest && *value >= least && *value <= most;
}

int main(int argc, char **argv)
{
	struct options options = { .method = &by_socket, .port = "18515", .size = 64 };
	bool valid = true;
	int option;

	while ((option = getopt(argc, argv, "scn:w:p:")) != -1) {
		switch (option) {
		case 's': options.is_server = true; break;
		case 'c': options.method = &by_cm; break;
		case 'n': valid &= parse(&samples, 1, MAX_SAMPLES); break;
		case 'w': valid &= parse(&pause_us, 0, 1000000); break;
		case 'p': options.port = optarg; break;
		default: valid = false;
		}
	}
	if (!valid || optind != argc - 1) {
		fputs(usage, stderr);
		return 2;
	}
	options.address = argv[optind];
	if (!options.is_server)
		options.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
	with_connections(&options, 1, options.is_server ? server : client);
	return report();
}
