// SPDX-License-Identifier: GPL-2.0
/* A thread that can only read and write memory. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>

#include "fixture.h"

struct job {
	void (*function)(void *);
	void *argument;
	_Atomic bool returned;
};

static void *run_confined(void *argument)
{
	struct sock_filter deny_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD);
	struct job *job = argument;

	MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 1, &deny_all }));
	job->function(job->argument);
	job->returned = true;
	/* Die here, rather than inside the C library with one of its locks held. */
	getppid();
	abort();
}

bool runs_without_system_calls(void (*function)(void *), void *argument)
{
	struct job job = { function, argument, false };
	pthread_t thread;

	MUST(pthread_create(&thread, NULL, run_confined, &job));
	MUST(pthread_join(thread, NULL));
	return job.returned;
}
