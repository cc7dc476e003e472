/* Collective calls, round trips and a Jacobi step, by the plain MPI calls.
 *
 *     collectives WORKLOAD COUNT [LENGTH]
 *
 * LENGTH is in numbers of 8 bytes for each rank. It prints the line that baseline.c prints. */
#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { ROWS = 8, COLUMNS = 32 };
enum { BARRIER, BROADCAST, REDUCE, ALLREDUCE, GATHER, ALLGATHER, SCATTER, SCAN, CALLS };
static const char *const CALL_NAMES[CALLS] = {"barrier", "broadcast", "reduce",  "allreduce",
                                              "gather",  "allgather", "scatter", "scan"};
static int rank, ranks;

/* Its pages exist before the clock starts. */
static void *zeros(size_t numbers) {
    volatile uint64_t *memory = malloc(8 * numbers);
    if (!memory) MPI_Abort(WORLD, 1);
    for (size_t i = 0; i < numbers; i++) memory[i] = 0;
    return (void *)memory;
}

/* Each round changes one number of each input, and reads one of the result. */
static uint64_t collective(int call, uint64_t count, int length, double *own, double *out, double *all) {
    uint64_t checksum = 0;
    double *last = all + (size_t)(ranks - 1) * length;
    for (uint64_t round = 0, at = 0; round < count; round++, at = at + 1 < (uint64_t)length ? at + 1 : 0) {
        double result = 0;
        own[at] = round + rank + 1;
        switch (call) {
        case BARRIER: MPI_Barrier(WORLD); break;
        case BROADCAST: MPI_Bcast(own, length, MPI_DOUBLE, 0, WORLD), result = own[at]; break;
        case REDUCE: MPI_Reduce(own, out, length, MPI_DOUBLE, MPI_SUM, 0, WORLD), result = rank ? 0 : out[at]; break;
        case ALLREDUCE: MPI_Allreduce(own, out, length, MPI_DOUBLE, MPI_SUM, WORLD), result = out[at]; break;
        case GATHER: MPI_Gather(own, length, MPI_DOUBLE, all, length, MPI_DOUBLE, 0, WORLD), result = last[at]; break;
        case ALLGATHER: MPI_Allgather(own, length, MPI_DOUBLE, all, length, MPI_DOUBLE, WORLD), result = last[at]; break;
        case SCATTER:
            last[at] = own[at];
            MPI_Scatter(all, length, MPI_DOUBLE, own, length, MPI_DOUBLE, 0, WORLD), result = own[at];
            last[at] = 0;
            break;
        case SCAN: MPI_Scan(own, out, length, MPI_DOUBLE, MPI_SUM, WORLD), result = out[at]; break;
        }
        own[at] = 0;
        checksum += (uint64_t)result;
    }
    return checksum;
}

static uint64_t round_trips(uint64_t count, int length, uint64_t *words) {
    uint64_t checksum = 0;
    for (uint64_t round = 0; round < count && rank < 2; round++) {
        words[length - 1] = round;
        if (rank == 0) MPI_Send(words, length, MPI_UINT64_T, 1, 0, WORLD);
        MPI_Recv(words, length, MPI_UINT64_T, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(words, length, MPI_UINT64_T, 0, 0, WORLD);
        checksum += words[length - 1];
    }
    return checksum;
}

/* The ranks' rows form a ring. After each step comes an allreduce of the residual ('r'), a barrier
 * ('b'), or an allreduce of how many cells still change ('c'). */
static uint64_t jacobi(uint64_t count, char ending) {
    static double first[ROWS + 2][COLUMNS], second[ROWS + 2][COLUMNS];
    double(*grid)[COLUMNS] = first, (*next)[COLUMNS] = second;
    int up = (rank + ranks - 1) % ranks, down = (rank + 1) % ranks;
    uint64_t checksum = 0;
    for (uint64_t step = 0; step < count; step++) {
        grid[1][0] = 1000 + step % 7 + rank;
        MPI_Request requests[4];
        MPI_Status statuses[4];
        MPI_Irecv(grid[ROWS + 1], COLUMNS, MPI_DOUBLE, down, 0, WORLD, &requests[0]);
        MPI_Irecv(grid[0], COLUMNS, MPI_DOUBLE, up, 1, WORLD, &requests[1]);
        MPI_Isend(grid[1], COLUMNS, MPI_DOUBLE, up, 0, WORLD, &requests[2]);
        MPI_Isend(grid[ROWS], COLUMNS, MPI_DOUBLE, down, 1, WORLD, &requests[3]);
        MPI_Waitall(4, requests, statuses);
        double residual = 0, total;
        for (int row = 1; row <= ROWS; row++)
            for (int at = 1; at < COLUMNS - 1; at++) {
                next[row][at] = 0.25 * (grid[row - 1][at] + grid[row + 1][at] + grid[row][at - 1] + grid[row][at + 1]);
                residual += fabs(next[row][at] - grid[row][at]);
            }
        if (ending == 'r') {
            MPI_Allreduce(&residual, &total, 1, MPI_DOUBLE, MPI_SUM, WORLD);
            checksum += (uint64_t)(1000 * total);
        } else if (ending == 'b') {
            MPI_Barrier(WORLD);
            checksum += (uint64_t)(1000 * residual);
        } else {
            uint64_t changing = 0, all;
            for (int row = 1; row <= ROWS; row++)
                for (int at = 0; at < COLUMNS; at++) changing += fabs(next[row][at] - grid[row][at]) > 0.01;
            MPI_Allreduce(&changing, &all, 1, MPI_UINT64_T, MPI_SUM, WORLD);
            checksum += all + (uint64_t)(1000 * residual);
        }
        double(*before)[COLUMNS] = grid;
        grid = next, next = before;
    }
    return checksum;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    int length = argc > 3 ? atoi(argv[3]) : 1, call = 0;
    if (argc < 3 || length < 1 || ranks < 2) MPI_Abort(WORLD, 2);
    const char *workload = argv[1];
    uint64_t count = strtoull(argv[2], NULL, 10), mine = 0, checksum = 0;
    while (call < CALLS && strcmp(workload, CALL_NAMES[call])) call++;
    void *own = zeros(length), *out = zeros(length), *all = zeros((size_t)ranks * length);

    MPI_Barrier(WORLD);
    double start = MPI_Wtime();
    if (call < CALLS) mine = collective(call, count, length, own, out, all);
    else if (!strcmp(workload, "round-trip")) mine = round_trips(count, length, own);
    else if (!strcmp(workload, "jacobi")) mine = jacobi(count, 'r');
    else if (!strcmp(workload, "jacobi-barrier")) mine = jacobi(count, 'b');
    else if (!strcmp(workload, "jacobi-count")) mine = jacobi(count, 'c');
    else MPI_Abort(WORLD, 2);
    MPI_Reduce(&mine, &checksum, 1, MPI_UINT64_T, MPI_SUM, 0, WORLD);
    double seconds = MPI_Wtime() - start;

    if (rank == 0)
        printf("{\"workload\":\"%s\",\"ranks\":%d,\"count\":%" PRIu64 ",\"seconds\":%.6f,\"checksum\":\"%016" PRIx64 "\"}\n",
               workload, ranks, count, seconds, checksum);
    MPI_Finalize();
    return 0;
}
