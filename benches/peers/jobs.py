"""The `jobs` workload with mpi4py.futures. It prints the same line as `rankflow-bench jobs`.

mpirun -n 2 python3 -m mpi4py.futures benches/peers/jobs.py COUNT [--chunksize N] [--backoff S]

The defaults are the best of those tried. Those of mpi4py are a chunk size of 1 and 0.001 s.
"""

import argparse
import json
import time

from mpi4py import MPI
from mpi4py.futures import MPIPoolExecutor


def echo(number: int) -> int:
    return number


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs empty jobs, and prints a line of JSON.")
    parser.add_argument("count", type=int)
    parser.add_argument("--chunksize", type=int, default=20000, help="jobs in each message")
    parser.add_argument("--backoff", type=float, default=0.0, help="the longest idle sleep")
    args = parser.parse_args()

    with MPIPoolExecutor(backoff=args.backoff) as executor:
        executor.bootup(wait=True)
        start = time.perf_counter()
        results = list(executor.map(echo, range(args.count), chunksize=args.chunksize))
        seconds = time.perf_counter() - start

    checksum = sum(place * result for place, result in enumerate(results, 1)) % 2**64
    line = {
        "workload": "jobs",
        "ranks": MPI.COMM_WORLD.Get_size(),
        "count": args.count,
        "seconds": round(seconds, 6),
        "checksum": f"{checksum:016x}",
    }
    print(json.dumps(line, separators=(",", ":")))


if __name__ == "__main__":
    main()
