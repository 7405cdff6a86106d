/* SPDX-License-Identifier: GPL-2.0 */
/* What the cases on fault rules, strict mode and the log share. Patterns are the shell's. */
#ifndef INJECT_H
#define INJECT_H

#include "fixture.h"

/* Writes to the `faults` file of @end's device, and returns zero or an errno. */
int __attribute__((format(printf, 2, 3))) try_inject(const struct end *end, const char *format, ...);
#define inject(...) MUST(try_inject(__VA_ARGS__))
const char *listed_rules(const struct end *end);
/* A case that has failed may have left some behind. */
void clear_rules(const struct end *a, const struct end *b);

void expect_text(const char *text, const char *pattern);
#define expect_text(...) TRACED(expect_text(__VA_ARGS__))

/* The next two see only what the kernel logs from now on. */
void watch_log(void);
const char *logged_lines(void);
/* Waits for one line that matches. */
void __attribute__((format(printf, 1, 2))) expect_logged(const char *format, ...);
#define expect_logged(...) TRACED(expect_logged(__VA_ARGS__))

#endif
