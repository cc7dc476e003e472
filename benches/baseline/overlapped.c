/* The shuffle of baseline.c with no collective call: a bucket leaves by MPI_Isend when it is full,
 * and the rank goes on filling others and summing what MPI_Irecv has brought.
 *
 *   mpirun -n 2 ./overlapped shuffle COUNT [CHUNK]
 */
#define main blocking_main
#include "baseline.c"
#undef main

enum { SLOTS = 4, RECORDS_BETWEEN_POLLS = 4096 };

/* The buffers and requests for one other rank. Each direction uses its slots in turn. */
typedef struct {
    Record *out, *in;
    MPI_Request sends[SLOTS], receives[SLOTS];
    int filling, arriving, has_ended;
} Peer;

static Peer *peers;
static uint64_t chunk, received_sum;
static int ended;

static void post(int from, int slot) {
    Peer *peer = &peers[from];
    MPI_Irecv(peer->in + slot * chunk, 3 * chunk, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, &peer->receives[slot]);
}

/* Sums what has come. A bucket that is not full is its sender's last. */
static void take_arrivals(void) {
    for (int from = 0; from < ranks; from++) {
        Peer *peer = &peers[from];
        while (from != rank && !peer->has_ended) {
            int has_come, words;
            MPI_Status status;
            MPI_Test(&peer->receives[peer->arriving], &has_come, &status);
            if (!has_come) break;
            MPI_Get_count(&status, MPI_UINT64_T, &words);
            received_sum += sum_records(peer->in + peer->arriving * chunk, words / 3);
            ended += peer->has_ended = (uint64_t)words < 3 * chunk;
            post(from, peer->arriving);
            peer->arriving = (peer->arriving + 1) % SLOTS;
        }
    }
}

/* Sends the bucket that has been filled up to `end`, and gives the next once that is free. */
static Record *ship(int to, Record *end) {
    Peer *peer = &peers[to];
    Record *bucket = peer->out + peer->filling * chunk;
    if (to == rank) {
        received_sum += sum_records(bucket, end - bucket);
        return bucket;
    }
    MPI_Isend(bucket, 3 * (end - bucket), MPI_UINT64_T, to, 0, MPI_COMM_WORLD, &peer->sends[peer->filling]);
    peer->filling = (peer->filling + 1) % SLOTS;
    for (int is_free = 0; !is_free; take_arrivals()) MPI_Test(&peer->sends[peer->filling], &is_free, MPI_STATUS_IGNORE);
    return peer->out + peer->filling * chunk;
}

static uint64_t overlapped_shuffle(uint64_t count) {
    const uint64_t origin = rank, targets = ranks;
    Record **next = allocate(ranks, sizeof *next), **end = allocate(ranks, sizeof *end);
    peers = allocate(ranks, sizeof *peers);
    for (int r = 0; r < ranks; r++) {
        next[r] = peers[r].out = allocate(SLOTS * chunk, sizeof(Record));
        end[r] = next[r] + chunk;
        peers[r].in = allocate(SLOTS * chunk, sizeof(Record));
        for (int slot = 0; slot < SLOTS && r != rank; slot++) {
            peers[r].sends[slot] = MPI_REQUEST_NULL;
            post(r, slot);
        }
    }
    for (uint64_t first = 0; first < count; first += RECORDS_BETWEEN_POLLS, take_arrivals()) {
        for (uint64_t index = first, last = smaller(first + RECORDS_BETWEEN_POLLS, count); index < last; index++) {
            Record record = make_record(origin, count, index);
            uint64_t target = ((record.key >> 32) * targets) >> 32;
            *next[target]++ = record;
            if (__builtin_expect(next[target] == end[target], 0))
                end[target] = (next[target] = ship(target, next[target])) + chunk;
        }
    }
    for (int r = 0; r < ranks; r++) ship(r, next[r]);
    while (ended < ranks - 1) take_arrivals();
    for (int r = 0; r < ranks; r++) {
        for (int slot = 0; slot < SLOTS && r != rank; slot++) {
            MPI_Cancel(&peers[r].receives[slot]);
            MPI_Wait(&peers[r].receives[slot], MPI_STATUS_IGNORE);
            MPI_Wait(&peers[r].sends[slot], MPI_STATUS_IGNORE);
        }
    }
    return (rank + 1) * received_sum;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (argc < 3 || strcmp(argv[1], "shuffle")) refuse("usage: overlapped shuffle COUNT [CHUNK]");
    uint64_t count = strtoull(argv[2], NULL, 10), checksum = 0;
    chunk = argc > 3 ? strtoull(argv[3], NULL, 10) : 32768;
    if (chunk == 0 || chunk > (1 << 24)) refuse("CHUNK is 1 to 16777216 records");

    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    uint64_t mine = overlapped_shuffle(count);
    MPI_Reduce(&mine, &checksum, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("{\"workload\":\"shuffle\",\"ranks\":%d,\"count\":%" PRIu64 ",\"seconds\":%.6f,\"checksum\":\"%016" PRIx64 "\"}\n",
               ranks, count, MPI_Wtime() - start, checksum);
    MPI_Finalize();
    return 0;
}
