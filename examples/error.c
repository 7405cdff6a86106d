// SPDX-License-Identifier: GPL-2.0
/* Keeping the first error. */
#include <stdarg.h>

#include "example.h"

static char first_error[256];

int fail(const char *format, ...)
{
	va_list arguments;

	if (!first_error[0]) {
		va_start(arguments, format);
		vsnprintf(first_error, sizeof(first_error), format, arguments);
		va_end(arguments);
	}
	return -1;
}

int check(int error, const char *what)
{
	return error ? fail("%s: %s", what, strerror(error)) : 0;
}

int check_completion(enum ibv_wc_status status)
{
	return status ? fail("a request failed: %s", ibv_wc_status_str(status)) : 0;
}

int report(void)
{
	if (!first_error[0])
		return EXIT_SUCCESS;
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, first_error);
	return EXIT_FAILURE;
}
