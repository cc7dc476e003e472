// Four kernels by hand in C and MPI, with the inputs, line and checksums of `rankflow-records`.
//
//   kernels kmers READS | pagerank SCALE | bfs SCALE | triangles SCALE
//
// Making the input, and sorting a graph into its lists, is not timed.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { K = 31, READ = 150, BATCH = 1 << 14, AHEAD = 16, ROUNDS = 20, DEGREE = 16 };

static int here, ranks;
static double start;

static uint64_t mix(uint64_t x) {
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static void begin(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    start = MPI_Wtime();
}

// Words for each rank, sent when some rank's are many.
static uint64_t *out, *in;
static int *filled, *sizes, *starts, *places;
enum { ROOM = 1 << 20 };

static inline void put(int rank, uint64_t word) { out[(size_t)rank * ROOM + filled[rank]++] = word; }

// Returns how many words have come.
static int exchange(void) {
    MPI_Alltoall(filled, 1, MPI_INT, sizes, 1, MPI_INT, MPI_COMM_WORLD);
    int total = 0;
    for (int rank = 0; rank < ranks; rank++) places[rank] = total, total += sizes[rank];
    MPI_Alltoallv(out, filled, starts, MPI_UINT64_T, in, sizes, places, MPI_UINT64_T, MPI_COMM_WORLD);
    memset(filled, 0, ranks * sizeof *filled);
    return total;
}

static int any(int own) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    return own;
}

static uint64_t kmers(uint64_t reads) {
    uint64_t genome = reads * 40, first = reads * here / ranks, count = reads * (here + 1) / ranks - first;
    char *bases = malloc(count * READ);
    for (uint64_t read = 0; read < count; read++)
        for (uint64_t at = 0, from = mix(~(first + read)) % genome; at < READ; at++)
            bases[read * READ + at] = "ACGT"[mix(from + at) & 3];
    begin();
    // The table is sized from the genome, and never grows.
    int bits = 65 - __builtin_clzll(genome / ranks);
    struct { uint64_t key, count; } *table =
        mmap(0, sizeof *table << bits, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(table, sizeof *table << bits, MADV_HUGEPAGE);
    for (uint64_t read = 0; any(read < count);) {
        for (uint64_t end = read + BATCH / READ * ranks; read < end && read < count; read++) {
            uint64_t forward = 0, reverse = 0;
            for (int at = 0; at < READ; at++) {
                uint64_t code = bases[read * READ + at] >> 1 & 3;
                forward = (forward << 2 | code) & ((1ull << 2 * K) - 1);
                reverse = reverse >> 2 | (code ^ 2) << 2 * (K - 1);
                uint64_t kmer = forward < reverse ? forward : reverse;
                if (at >= K - 1) put((kmer * 0xd6e8feb86659fd93 >> 32) * ranks >> 32, kmer);
            }
        }
        for (int at = 0, total = exchange(); at < total; at++) {
            __builtin_prefetch(&table[in[at + AHEAD] * 0x9e3779b97f4a7c15 >> (64 - bits)]);
            uint64_t slot = in[at] * 0x9e3779b97f4a7c15 >> (64 - bits);
            while (table[slot].count && table[slot].key != in[at]) slot = (slot + 1) & ((1ull << bits) - 1);
            table[slot].key = in[at];
            table[slot].count++;
        }
    }
    uint64_t checksum = 0;
    for (uint64_t slot = 0; slot < 1ull << bits; slot++) checksum += table[slot].key * table[slot].count * table[slot].count;
    return checksum;
}

// The ranks are a power of two, so that to find a vertex takes no division.
#define OWNER(vertex) ((vertex) & (ranks - 1))
#define NUMBER(vertex) ((vertex) >> __builtin_ctz(ranks))
static uint32_t own, *offsets, *targets;

static int by_value(const void *a, const void *b) { return (*(uint64_t *)a > *(uint64_t *)b) - (*(uint64_t *)a < *(uint64_t *)b); }

static uint32_t scrambled(uint32_t vertex, int scale) {
    vertex = vertex * 0x9e3779b1 & ((1u << scale) - 1);
    return vertex ^ vertex >> scale / 2;
}

// An R-MAT graph with no edge twice. If it is `upwards`, each edge leads to the greater vertex.
static void graph(int scale, int upwards) {
    if (ranks & (ranks - 1)) fprintf(stderr, "the ranks must be a power of two\n"), MPI_Abort(MPI_COMM_WORLD, 2);
    uint64_t *edges = malloc(sizeof *edges * DEGREE << scale), count = 0, kept = 0;
    for (uint64_t edge = 0; edge < (uint64_t)DEGREE << scale; edge++) {
        uint32_t from = 0, to = 0;
        for (int level = 0; level < scale; level++) {
            uint64_t lot = mix(edge * 32 + level) % 100;
            from = from << 1 | (lot >= 76), to = to << 1 | ((lot >= 57 && lot < 76) || lot >= 95);
        }
        from = scrambled(from, scale), to = scrambled(to, scale);
        if (upwards && from > to) from ^= to, to ^= from, from ^= to;
        if (from != to && OWNER(from) == (uint32_t)here) edges[count++] = (uint64_t)(NUMBER(from)) << 32 | to;
    }
    qsort(edges, count, sizeof *edges, by_value);
    own = (1u << scale) / ranks + 1, offsets = calloc(own + 1, sizeof *offsets), targets = malloc(count * sizeof *targets);
    for (uint64_t at = 0; at < count; at++)
        if (at == 0 || edges[at] != edges[at - 1]) targets[kept++] = edges[at], offsets[(edges[at] >> 32) + 1]++;
    for (uint32_t vertex = 0; vertex < own; vertex++) offsets[vertex + 1] += offsets[vertex];
    free(edges);
    begin();
}

static uint64_t pagerank(int scale) {
    graph(scale, 0);
    double *scores = malloc(own * sizeof *scores), *sums = calloc(own, sizeof *sums);
    for (uint32_t vertex = 0; vertex < own; vertex++) scores[vertex] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        for (uint32_t vertex = 0; any(vertex < own);) {
            for (uint32_t end = offsets[vertex] + BATCH; vertex < own && offsets[vertex] < end; vertex++) {
                if (scores[vertex] == 0) continue;
                union { double number; uint64_t word; } share = {scores[vertex] / (offsets[vertex + 1] - offsets[vertex])};
                for (uint32_t at = offsets[vertex]; at < offsets[vertex + 1]; at++) {
                    uint64_t *pair = &out[(size_t)(OWNER(targets[at])) * ROOM + filled[OWNER(targets[at])]];
                    pair[0] = NUMBER(targets[at]), pair[1] = share.word, filled[OWNER(targets[at])] += 2;
                }
            }
            for (int at = 0, total = exchange(); at < total; at += 2) {
                union { uint64_t word; double number; } share = {in[at + 1]};
                sums[in[at]] += share.number;
            }
        }
        for (uint32_t vertex = 0; vertex < own; vertex++) scores[vertex] = sums[vertex] > 0 ? 0.15 + 0.85 * sums[vertex] : 0, sums[vertex] = 0;
    }
    uint64_t checksum = 0;
    for (uint32_t vertex = 0; vertex < own; vertex++) checksum += (uint64_t)(scores[vertex] * 1000 + 0.4321) * (vertex * ranks + here);
    return checksum;
}

static uint64_t bfs(int scale) {
    graph(scale, 0);
    uint32_t *queue = malloc(own * sizeof *queue), head = 0, tail = 0;
    char *is_seen = calloc(own, 1);
    uint64_t checksum = 0;
    if (here == 0) queue[tail++] = 0, is_seen[0] = 1;
    for (uint64_t level = 1; any(head < tail); level++) {
        for (uint32_t end = tail; any(head < end);) {
            for (uint32_t sent = 0; head < end && sent < BATCH; head++)
                for (uint32_t at = offsets[queue[head]]; at < offsets[queue[head] + 1]; at++, sent++)
                    put(OWNER(targets[at]), NUMBER(targets[at]));
            for (int at = 0, total = exchange(); at < total; at++)
                if (!is_seen[in[at]]) is_seen[in[at]] = 1, queue[tail++] = in[at], checksum += level * (in[at] * ranks + here);
        }
    }
    return checksum;
}

static uint64_t triangles(int scale) {
    graph(scale, 1);
    uint64_t found = 0;
    for (uint32_t vertex = 0, at = 0; any(vertex < own);) {
        for (uint32_t sent = 0; vertex < own && sent < BATCH;) {
            if (at == offsets[vertex + 1]) { vertex++; continue; }
            uint32_t middle = targets[at++];
            for (uint32_t last = at; last < offsets[vertex + 1]; last++, sent++) put(OWNER(middle), (uint64_t)(NUMBER(middle)) << 32 | targets[last]);
        }
        for (int wedge = 0, total = exchange(); wedge < total; wedge++) {
            uint32_t middle = in[wedge] >> 32, last = in[wedge], size = offsets[middle + 1] - offsets[middle];
            const uint32_t *list = targets + offsets[middle];
            for (; size > 1; size -= size / 2) list += (list[size / 2] <= last) * (size / 2);
            found += size && *list == last;
        }
    }
    return found;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &here);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    out = malloc(sizeof *out * ROOM * ranks), in = calloc((size_t)ROOM * ranks + AHEAD, sizeof *in);
    filled = calloc(4 * ranks, sizeof *filled), sizes = filled + ranks, starts = sizes + ranks, places = starts + ranks;
    for (int rank = 0; rank < ranks; rank++) starts[rank] = rank * ROOM;
    const char *name = argc == 3 ? argv[1] : "";
    uint64_t count = argc == 3 ? strtoull(argv[2], 0, 10) : 0, checksum = 0, total;
    if (!strcmp(name, "kmers")) checksum = kmers(count);
    else if (!strcmp(name, "pagerank")) checksum = pagerank(count);
    else if (!strcmp(name, "bfs")) checksum = bfs(count);
    else if (!strcmp(name, "triangles")) checksum = triangles(count);
    else fprintf(stderr, "usage: kernels kmers READS | pagerank SCALE | bfs SCALE | triangles SCALE\n"), MPI_Abort(MPI_COMM_WORLD, 2);
    MPI_Reduce(&checksum, &total, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (here == 0)
        printf("{\"workload\":\"%s\",\"ranks\":%d,\"count\":%lu,\"seconds\":%.6f,\"checksum\":\"%016lx\"}\n", name, ranks, count, MPI_Wtime() - start, total);
    MPI_Finalize();
}
