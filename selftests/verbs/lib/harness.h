/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Declaring cases, and passing, failing or skipping them. Each case runs in a
 * process of its own, so it frees nothing and a failed check simply exits.
 */
#ifndef HARNESS_H
#define HARNESS_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define for_each(item, array) \
	for (typeof(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)

/* Times are in microseconds. */
#define MSEC 1000L
#define SECOND (1000 * MSEC)
/* How long to wait for what must happen, and to watch for what must not. */
#define PATIENCE (10 * SECOND)
#define QUIET (30 * MSEC)

struct end;

struct test {
	const char *name;
	const char *file;
	void (*run)(struct end *a, struct end *b);
	long time_limit;
	struct test *next;
};

void add_test(struct test *test);

/* A case, named FILE.NAME. It is given two open ends that have no QPs yet. */
#define TEST(name) LONG_TEST(name, 60 * SECOND)
#define LONG_TEST(name, limit)							\
	static void name(struct end *a, struct end *b);				\
	static void __attribute__((constructor)) add_##name(void)		\
	{									\
		static struct test test = { TOPIC "." #name, __FILE__, name, limit, NULL }; \
		add_test(&test);						\
	}									\
	static void name(struct end *a __attribute__((unused)),			\
			 struct end *b __attribute__((unused)))

void __attribute__((noreturn, format(printf, 1, 2))) fail(const char *format, ...);
void __attribute__((noreturn)) skip(const char *reason);
/* Skips if @end is a C rxe device, which has the fault that @reason names. */
void skip_on_rxe(const struct end *end, const char *reason);
#define RXE_HIDES_LOCAL_ERRORS "rxe flushes its whole send queue on a local error, and loses the cause"
/* Says which iteration of a loop this is, should it fail. */
void __attribute__((format(printf, 1, 2))) note(const char *format, ...);

/* Records the line a case has reached, for the report of a failure or a hang. */
void record_line(const char *file, int line);
#define TRACED(call) (record_line(__FILE__, __LINE__), (call))

#define CHECK(condition) do {							\
	errno = 0;								\
	if (!TRACED(condition))							\
		fail("%s:%d: %s is false (errno: %m)", __FILE__, __LINE__, #condition); \
} while (0)

#define CHECK_EQ(actual, expected) do {						\
	long long actual_ = TRACED(actual), expected_ = (expected);		\
										\
	if (actual_ != expected_)						\
		fail("%s:%d: %s is %lld, not %s (%lld)", __FILE__, __LINE__,	\
		     #actual, actual_, #expected, expected_);			\
} while (0)

#define CHECK_BETWEEN(actual, low, high) do {					\
	long long actual_ = TRACED(actual), low_ = (low), high_ = (high);	\
										\
	if (actual_ < low_ || actual_ > high_)					\
		fail("%s:%d: %s is %lld, not from %lld to %lld", __FILE__, __LINE__, \
		     #actual, actual_, low_, high_);				\
} while (0)

/* For calls that return zero on success. */
#define MUST(call) CHECK_EQ(call, 0)

/* For calls that return an object, or NULL with errno set. */
#define MADE(call) ({								\
	typeof(call) made_ = TRACED(call);					\
										\
	if (!made_)								\
		fail("%s:%d: %s failed: %m", __FILE__, __LINE__, #call);	\
	made_;									\
})
#define REFUSED(call, error) do { CHECK(!(call)); CHECK_EQ(errno, error); } while (0)

/* Runs the block that follows in a child process, and waits for that to pass. */
#define in_child for (bool is_child_ = start_child(); is_child_; _exit(EXIT_SUCCESS))
bool start_child(void);

long now(void);
long nanoseconds(clockid_t clock);
/* The number that the suite has put in the environment variable @name. */
long setting(const char *name);
/* Sorts @values, and returns the middle one. */
long median(long *values, size_t count);

#define WAIT_UNTIL(condition) WAIT_UP_TO(PATIENCE, condition)
#define WAIT_UP_TO(limit, condition) do {					\
	long deadline_ = now() + (limit);					\
										\
	while (!TRACED(condition)) {						\
		if (now() > deadline_)						\
			fail("%s:%d: timed out waiting for %s", __FILE__, __LINE__, #condition); \
		usleep(200);							\
	}									\
} while (0)

#endif
