// SPDX-License-Identifier: GPL-2.0
/* Seeded choices. */
#include "stress.h"

static void __attribute__((constructor)) seed_from_environment(void)
{
	const char *seed = getenv("SEED");

	if (!seed)
		return;
	srandom(atol(seed));
	srand48(atol(seed));
}

bool soaking(void)
{
	return !strcmp(getenv("SOAK") ?: "", "1");
}

uint32_t awkward(void)
{
	return any_of(0, below(40), 1U << below(32), (1U << below(32)) - 1, UINT32_MAX, mrand48());
}
