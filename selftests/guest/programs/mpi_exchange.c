// SPDX-License-Identifier: GPL-2.0
/*
 * mpi_exchange [get]
 * Two MPI ranks swap messages, of eager and rendezvous sizes, and check them. With
 * `get` each also reads the other's memory.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

#define MAX_WORDS (1 << 18)

static uint32_t sent[MAX_WORDS], received[MAX_WORDS];

static uint32_t pattern(int rank, int words, int index)
{
	return (uint32_t)(index + words) * 2654435761u + rank;
}

static void verify(int rank, int words)
{
	for (int i = 0; i < words; i++) {
		if (received[i] != pattern(!rank, words, i)) {
			fprintf(stderr, "rank %d: word %d of %d is wrong\n", rank, i, words);
			MPI_Abort(MPI_COMM_WORLD, 1);
		}
		received[i] = 0;
	}
}

static void get(int rank, int words)
{
	MPI_Win window;

	MPI_Win_create(sent, sizeof(sent), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Get(received, words, MPI_UINT32_T, !rank, 0, words, MPI_UINT32_T, window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	verify(rank, words);
}

static void exchange(int rank, int words)
{
	int peer = !rank;

	for (int i = 0; i < words; i++)
		sent[i] = pattern(rank, words, i);
	MPI_Sendrecv(sent, words, MPI_UINT32_T, peer, 0, received, words, MPI_UINT32_T, peer, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	verify(rank, words);
}

int main(int argc, char **argv)
{
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int words = 1; words <= MAX_WORDS; words *= 8)
		exchange(rank, words);
	if (argc > 1)
		get(rank, MAX_WORDS);
	printf("rank %d verified\n", rank);
	return MPI_Finalize();
}
