// SPDX-License-Identifier: GPL-2.0
/*
 * A client and a server that work on each other's memory, over two connections.
 * On each, the client writes words to the server and signals. The server inverts
 * them in place and signals back, and the client reads them.
 */
#include <stddef.h>

#include "example.h"

#define CONNECTIONS 2
#define MAX_WORDS (1 << 22)

static const char usage[] =
	"usage: remote_memory [-s] [-c] [-d] [-n WORDS] [-p PORT] SERVER-ADDRESS\n"
	"  -s  be the server\n"
	"  -c  connect through rdma_cm, not a socket\n"
	"  -d  be device-driven: keep the memory in a dma-buf, and post from an agent\n"
	"  -n  how many 8-byte words to exchange, the same on both sides (8192)\n"
	"  -p  the server's port (18515)\n";

/* Each side's memory. */
struct layout {
	uint64_t event; /* a remote event: the peer advances it, and the owner waits on it */
	uint64_t fetched; /* what the peer's event was before this side advanced it */
	uint64_t words[];
};

#define AT(field) offsetof(struct layout, field)

static const struct request signal_peer = {
	IBV_WR_ATOMIC_FETCH_AND_ADD, AT(fetched), AT(event), sizeof(uint64_t),
};
static int (*run)(struct connection *, const struct request *, int) = run_by_verbs;
static long word_count = 8192;

/* RC keeps order, so all that the peer wrote before it signalled is then in place. */
static int wait_for_event(struct connection *c, uint64_t value)
{
	struct layout *own = c->memory.bytes;

	for (bool gone = false; ; gone = peer_hangs_up(c, 1)) {
		uint64_t event;

		if (memory_begin_access(&c->memory))
			return -1;
		event = __atomic_load_n(&own->event, __ATOMIC_ACQUIRE);
		if (memory_end_access(&c->memory))
			return -1;
		if (event >= value)
			return 0;
		if (gone)
			return fail("the peer hung up");
	}
}

static uint64_t pattern(int connection, long index)
{
	return 0x9e3779b97f4a7c15 * (index * CONNECTIONS + connection + 1);
}

enum content { ZEROS, PATTERN, INVERSE };

/* Checks that the words of connection @n hold @from, and changes them to @to. */
static int change_words(struct connection *c, int n, enum content from, enum content to)
{
	struct layout *own = c->memory.bytes;
	int result = memory_begin_access(&c->memory);

	for (long i = 0; i < word_count && !result; i++) {
		const uint64_t values[] = { 0, pattern(n, i), ~pattern(n, i) };

		if (own->words[i] != values[from])
			result = fail("word %ld of connection %d is wrong", i, n);
		own->words[i] = values[to];
	}
	return memory_end_access(&c->memory) | result;
}

static int client(struct connection *c)
{
	uint32_t length = word_count * sizeof(uint64_t);
	const struct request write_and_signal[] = {
		{ IBV_WR_RDMA_WRITE, AT(words), AT(words), length }, signal_peer,
	};
	const struct request read = { IBV_WR_RDMA_READ, AT(words), AT(words), length };

	for (int n = 0; n < CONNECTIONS; n++)
		if (change_words(&c[n], n, ZEROS, PATTERN) || run(&c[n], write_and_signal, 2))
			return -1;
	for (int n = 0; n < CONNECTIONS; n++) {
		if (wait_for_event(&c[n], 1) || run(&c[n], &read, 1) ||
		    change_words(&c[n], n, INVERSE, ZEROS))
			return -1;
		printf("connection %d: wrote %ld words, and read them back inverted\n", n, word_count);
	}
	return 0;
}

static int server(struct connection *c)
{
	for (int n = 0; n < CONNECTIONS; n++)
		if (wait_for_event(&c[n], 1))
			return -1;
	for (int n = 0; n < CONNECTIONS; n++) {
		if (change_words(&c[n], n, PATTERN, INVERSE) || run(&c[n], &signal_peer, 1))
			return -1;
		printf("connection %d: inverted %ld words\n", n, word_count);
	}
	/* A READ tells its target nothing, so the memory must stay until the client has left. */
	for (int n = 0; n < CONNECTIONS; n++)
		peer_hangs_up(&c[n], -1);
	return 0;
}

int main(int argc, char **argv)
{
	struct options options = { .method = &by_socket, .port = "18515" };
	char *rest = "";
	int option;

	while ((option = getopt(argc, argv, "scdn:p:")) != -1 && option != '?') {
		switch (option) {
		case 's': options.is_server = true; break;
		case 'c': options.method = &by_cm; break;
		case 'd': options.device_driven = true; run = run_by_agent; break;
		case 'n': word_count = strtol(optarg, &rest, 10); break;
		case 'p': options.port = optarg; break;
		}
	}
	if (option != -1 || optind != argc - 1 || *rest || word_count < 1 || word_count > MAX_WORDS) {
		fputs(usage, stderr);
		return 2;
	}
	options.address = argv[optind];
	options.size = sizeof(struct layout) + word_count * sizeof(uint64_t);
	with_connections(&options, CONNECTIONS, options.is_server ? server : client);
	return report();
}
