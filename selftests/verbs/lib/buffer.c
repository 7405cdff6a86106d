// SPDX-License-Identifier: GPL-2.0
/* An end's buffer, and the shadow that says what it ought to hold. */
#include "fixture.h"

void *map(size_t length, int flags)
{
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Xorshift from a fixed seed: a failure repeats, and emulation is not kept waiting. */
void randomise(void *memory, size_t length)
{
	static uint64_t state = 0x9e3779b97f4a7c15;
	uint64_t *words = memory;

	for (size_t i = 0; i < length / sizeof(*words); i++) {
		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		words[i] = state;
	}
}

struct ibv_mr *try_register_implicit(struct end *end, unsigned int access)
{
	return ibv_reg_mr(end->pd, NULL, SIZE_MAX, access | IBV_ACCESS_ON_DEMAND);
}

bool wants_implicit(void)
{
	return !strcmp(getenv("MEMORY") ?: "", "implicit");
}

struct ibv_mr *register_buffer(struct end *end, unsigned int access)
{
	if ((access & IBV_ACCESS_ON_DEMAND) && wants_implicit())
		return MADE(try_register_implicit(end, access));
	return MADE(ibv_reg_mr(end->pd, end->buf, BUFFER, access));
}

struct ibv_dm *try_alloc_dm(struct end *end, size_t length)
{
	return ibv_alloc_dm(end->context, &(struct ibv_alloc_dm_attr){ .length = length });
}

void use_buffer(struct end *end, void *memory, unsigned int access)
{
	end->buf = memory;
	end->mr = register_buffer(end, access);
	memset(end->shadow, 0, BUFFER);
}

void scramble(struct end *end)
{
	expect_untouched(end);
	randomise(end->buf, BUFFER);
	ignore_data(end, 0, BUFFER);
}

void set_word(struct end *end, size_t at, uint64_t value)
{
	memcpy(end->buf + at, &value, sizeof(value));
	ignore_data(end, at, sizeof(value));
}

void ignore_data(struct end *end, size_t at, size_t length)
{
	memcpy(end->shadow + at, end->buf + at, length);
}

static void compare(struct end *end, size_t at, size_t length, const char *complaint)
{
	if (!memcmp(end->buf + at, end->shadow + at, length))
		return;
	while (at < BUFFER - 1 && end->buf[at] == end->shadow[at])
		at++;
	fail("%s: byte %zu on %s is %#x, not %#x", complaint, at, end->port->device->name,
	     end->buf[at], end->shadow[at]);
}

void expect_untouched(struct end *end)
{
	compare(end, 0, BUFFER, "stray write");
}

void (expect_bytes)(struct end *end, size_t at, const void *bytes, size_t length)
{
	if (length >= sizeof(uint64_t) && !memcmp(end->shadow + at, bytes, length))
		fail("the expected bytes were there already, so this check proves nothing");
	memcpy(end->shadow + at, bytes, length);
	compare(end, at, length, "wrong data");
}
