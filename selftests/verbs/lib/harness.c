// SPDX-License-Identifier: GPL-2.0
/* The runner: chooses cases, gives each a process and a time limit, prints KTAP. */
#include <fnmatch.h>
#include <poll.h>
#include <regex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "fixture.h"
#include "kselftest.h"

static const char usage[] =
	"usage: verbs [OPTION...] DEVICE:GID[:NETNS] DEVICE:GID[:NETNS] [[!]PATTERN...]\n"
	"Runs, between two ports, the cases that match a shell PATTERN (all, if there is\n"
	"none) and no !PATTERN. A pattern that matches no case is an error.\n"
	"  -l LABEL  put LABEL before each name\n"
	"  -o REGEX  run only the cases whose labelled names match\n"
	"  -f        also run the cases that C rxe is known to fail\n"
	"  -t        print how long each case took\n";

/* Shared with the running case, so that it outlives a crash or a kill. */
static struct progress {
	int line;
	char note[128];
	char skip_reason[256];
} *progress;

static struct test *tests, **last_test = &tests;
static const struct test *current;
static const char *label = "";
static regex_t only;
static bool force;

void add_test(struct test *test)
{
	*last_test = test;
	last_test = &test->next;
}

long nanoseconds(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		fail("cannot read clock %d: %m", clock);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

bool start_child(void)
{
	pid_t child = fork();
	int status;

	if (!child)
		return true;
	if (child < 0 || waitpid(child, &status, 0) != child || status)
		fail("a child process failed");
	return false;
}

long now(void)
{
	return nanoseconds(CLOCK_MONOTONIC) / 1000;
}

long setting(const char *name)
{
	const char *value = getenv(name);

	if (!value)
		fail("this case needs %s in its environment", name);
	return atol(value);
}

static int by_value(const void *left, const void *right)
{
	return (*(long *)left > *(long *)right) - (*(long *)left < *(long *)right);
}

long median(long *values, size_t count)
{
	qsort(values, count, sizeof(*values), by_value);
	return values[count / 2];
}

void record_line(const char *file, int line)
{
	if (current && !strcmp(file, current->file))
		progress->line = line;
}

void note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(progress->note, sizeof(progress->note), format, arguments);
	va_end(arguments);
}

void fail(const char *format, ...)
{
	char message[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	ksft_print_msg("%s\n", message);
	exit(KSFT_FAIL);
}

void skip(const char *reason)
{
	snprintf(progress->skip_reason, sizeof(progress->skip_reason), "%s", reason);
	exit(KSFT_SKIP);
}

void skip_on_rxe(const struct end *end, const char *reason)
{
	if (end->port->is_rxe && !force)
		skip(reason);
}

static void __noreturn run_in_child(const struct port ports[2])
{
	struct end a, b;

	setpgid(0, 0);
	open_ends(&a, &ports[0], &b, &ports[1]);
	current->run(&a, &b);
	note("after the last line");
	expect_untouched(&a);
	expect_untouched(&b);
	exit(KSFT_PASS);
}

/* Returns the case's KSFT_ result. */
static int supervise(pid_t child)
{
	struct pollfd exited = { .fd = pidfd_open(child, 0), .events = POLLIN };
	bool in_time = poll(&exited, 1, current->time_limit / MSEC) == 1;
	int status = 0;

	/* A process that is stuck in the kernel is left behind, not waited for. */
	kill(-child, SIGKILL);
	poll(&exited, 1, PATIENCE / MSEC);
	waitpid(child, &status, WNOHANG);
	close(exited.fd);

	if (in_time && WIFEXITED(status))
		return WEXITSTATUS(status);
	ksft_print_msg("%s\n", in_time ? strsignal(WTERMSIG(status)) : "out of time");
	return KSFT_FAIL;
}

static const char *full_name(const struct test *test)
{
	static char name[256];

	snprintf(name, sizeof(name), "%s%s", label, test->name);
	return name;
}

static void run(const struct test *test, const struct port ports[2])
{
	pid_t child;
	int result;

	current = test;
	memset(progress, 0, sizeof(*progress));
	child = fork();
	if (child < 0)
		ksft_exit_fail_perror("fork");
	if (!child)
		run_in_child(ports);

	result = supervise(child);
	if (result == KSFT_PASS) {
		ksft_test_result_pass("%s\n", full_name(test));
	} else if (result == KSFT_SKIP) {
		ksft_test_result_code(KSFT_SKIP, full_name(test), "%s", progress->skip_reason);
	} else {
		ksft_print_msg("at %s:%d %s\n", test->file, progress->line, progress->note);
		ksft_test_result_fail("%s\n", full_name(test));
	}
}

static bool matches(const struct test *test, char **patterns)
{
	bool narrowed = false, matched = false;

	for (; *patterns; patterns++) {
		if (**patterns != '!') {
			narrowed = true;
			matched |= !fnmatch(*patterns, test->name, 0);
		} else if (!fnmatch(*patterns + 1, test->name, 0)) {
			return false;
		}
	}
	return matched || !narrowed;
}

static bool chosen(const struct test *test, char **patterns)
{
	return matches(test, patterns) && !regexec(&only, full_name(test), 0, NULL, 0);
}

/* Otherwise a case that is renamed would drop out of its suites unnoticed. */
static void check_pattern(const char *pattern, char **patterns)
{
	bool excludes = *pattern == '!';

	for (const struct test *test = tests; test; test = test->next)
		if (!fnmatch(pattern + excludes, test->name, 0) && (excludes || matches(test, patterns)))
			return;
	fail("no case matches '%s'", pattern);
}

int main(int argc, char **argv)
{
	const char *regex = ".";
	unsigned int plan = 0;
	struct port ports[2];
	bool timed = false;
	char **patterns;
	int option;

	while ((option = getopt(argc, argv, "l:o:ft")) != -1 && option != '?') {
		if (option == 'l')
			label = optarg;
		if (option == 'o')
			regex = optarg;
		force |= option == 'f';
		timed |= option == 't';
	}
	if (option != -1 || argc - optind < 2 || regcomp(&only, regex, REG_EXTENDED)) {
		fputs(usage, stderr);
		return KSFT_FAIL;
	}
	patterns = argv + optind + 2;

	ksft_print_header();
	for (char **pattern = patterns; *pattern; pattern++)
		check_pattern(*pattern, patterns);
	progress = map(sizeof(*progress), MAP_SHARED);
	find_port(&ports[0], argv[optind]);
	find_port(&ports[1], argv[optind + 1]);

	for (struct test *test = tests; test; test = test->next)
		plan += chosen(test, patterns);
	if (!plan)
		ksft_exit_skip("no case was chosen\n");
	ksft_set_plan(plan);

	for (struct test *test = tests; test; test = test->next) {
		long start = now();

		if (!chosen(test, patterns))
			continue;
		run(test, ports);
		if (timed)
			ksft_print_msg("%ld ms\n", (now() - start) / MSEC);
	}
	ksft_finished();
}
