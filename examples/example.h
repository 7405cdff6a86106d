/* SPDX-License-Identifier: GPL-2.0 */
/* What the examples share. A function that returns an int returns 0, or -1 after fail(). */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUEUE_DEPTH 16
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* error.c: later errors are mostly effects of the first, so only that is kept. */
int fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For the verbs that return an errno. */
int check(int error, const char *what);
int check_completion(enum ibv_wc_status status);
/* Prints the first error, if there was one, and returns the exit status. */
int report(void);

struct options {
	const struct method *method;
	const char *address, *port; /* the server's */
	bool is_server;
	size_t size; /* of each side's memory */
	bool device_driven; /* memory in a dma-buf, and a doorbell in memory */
	uint64_t wc_flags; /* what completions must carry */
};

/* memory.c */
struct memory {
	void *bytes;
	size_t size;
	int dmabuf; /* or -1 */
	struct ibv_mr *mr;
};

/* All that a peer needs to reach some memory. It travels in network byte order. */
struct descriptor {
	__be64 address;
	__be32 key;
} __attribute__((packed));

/* A descriptor that has been imported. */
struct remote {
	uint64_t address;
	uint32_t key;
};

int memory_open(struct memory *memory, struct ibv_pd *pd, size_t size, bool in_dmabuf);
void memory_close(struct memory *memory);
/* These two go round each access by the CPU. */
int memory_begin_access(const struct memory *memory);
int memory_end_access(const struct memory *memory);
struct descriptor memory_export(const struct memory *memory);
struct remote memory_import(struct descriptor descriptor);

/* connection.c: an RC QP, with memory on each side that the other can reach. */
struct connection {
	const struct options *options;
	/* The method sets these. @fd becomes readable when the peer hangs up. */
	struct ibv_context *context;
	int fd;
	struct ibv_gid_entry gid; /* by_socket */
	struct rdma_cm_id *id; /* by_cm */

	struct ibv_pd *pd;
	struct ibv_cq_ex *cq;
	struct ibv_qp *qp;
	struct memory memory;
	struct remote remote;
};

struct listener {
	struct rdma_cm_id *id;
	int fd;
};

/* A way to connect. */
struct method {
	int (*listen)(struct listener *listener, const struct options *options);
	/* Finds the peer, and the device that reaches it. */
	int (*meet)(struct connection *connection, struct listener *listener);
	/* Swaps descriptors with the peer, and takes the QP to RTS. */
	int (*join)(struct connection *connection);
	/* Undoes as much of meet() as was done. */
	void (*part)(struct connection *connection);
};

extern const struct method by_socket, by_cm;

/* Opens @count connections, calls @use, and closes them all, whatever has failed. */
int with_connections(const struct options *options, int count,
		     int (*use)(struct connection *connections));
bool peer_hangs_up(const struct connection *connection, int milliseconds);

/* One-sided work: @length bytes at offsets into each side's memory. An atomic adds 1. */
struct request {
	enum ibv_wr_opcode opcode;
	uint32_t local, remote, length;
};

/* post.c and agent.c */
int post(struct connection *connection, const struct request *request);
/* Each posts up to QUEUE_DEPTH requests, and waits for them all. */
int run_by_verbs(struct connection *connection, const struct request *requests, int count);
int run_by_agent(struct connection *connection, const struct request *requests, int count);

#endif
