/* SPDX-License-Identifier: GPL-2.0 */
/* What the cases of faults, teardown, bad input and scale have in common. */
#ifndef STRESS_H
#define STRESS_H

#include "fixture.h"

/* chance.c: SEED in the environment seeds random(), and SOAK=1 asks for the long forms. */
bool soaking(void);
#define amount(quick, soak) (soaking() ? (soak) : (quick))
#define below(limit) ((uint32_t)(random() % (limit)))
#define one_in(n) (!below(n))
#define any_of(...) ({								\
	const int64_t choices_[] = { __VA_ARGS__ };				\
										\
	choices_[below(ARRAY_SIZE(choices_))];					\
})
/* Small numbers and edges get past more checks than random ones do. */
uint32_t awkward(void);

/* machine.c */
long read_number(const char *path);
void write_number(const char *path, long value);
/* The number after @name in a file such as /proc/meminfo. */
long read_field(const char *path, const char *name);
/* In bytes. */
long kernel_memory(void);
void drop_privileges(void);
/* The index of @end's netdev, whose namespace the thread then is in. */
int enter_netdev(const struct end *end);

struct mapping {
	uint8_t *start;
	size_t size;
	uint64_t offset;
};

/* Counts the rings that this process has mapped, and describes up to @room of them. */
int mapped_rings(struct mapping *rings, int room);

/* flood.c: one doorbell starts it all, and only the last request is signalled. */
void start_flood(struct end *from, enum ibv_qp_type type, enum ibv_wr_opcode opcode);
/* Pins this thread. */
void run_on(int cpu);

/* nldev.c */
/* How many PDs, CQs, QPs and so on the kernel lists for @end's device. */
long count_objects(const struct end *end);
/* These return an errno. */
int add_link(const char *name, const char *type, const char *netdev);
int delete_link(const char *name);

/*
 * mix.c: random RC operations, each checked for its order, its data and having
 * run once. If retries run out, it checks the flush and marks itself broken.
 */
#define MIX_DEPTH (SLOTS - 1)

struct mix {
	struct end from, to;
	struct {
		enum ibv_wr_opcode opcode;
		uint32_t length;
	} slots[MIX_DEPTH];
	unsigned int posted, completed, atomics_posted, atomics_completed;
	unsigned int verified, breaks;
	bool broken;
};

void open_mix(struct mix *mix, const struct end *from, const struct end *to);
/* Gives it a new connection. */
void connect_mix(struct mix *mix, uint8_t timeout, uint8_t retry_cnt);
/* Takes what has completed and posts more, with no waiting unless it breaks. */
void advance_mix(struct mix *mix);
/* Waits for all that is posted, and checks that nothing else has happened. */
void drain_mix(struct mix *mix);

#endif
