"""What is compared with what, and the ratio that each aims for."""

import gzip
from dataclasses import replace
from pathlib import Path

from measure import EMPTY, FOLDER, OUTPUT, Case, Side

OPEN_MPI = (
    "mpirun.openmpi --allow-run-as-root --mca oob_tcp_if_include lo --mca pml ob1 --mca btl self,vader -n 2"
)
MPICH = "UCX_TLS=self,sm mpirun.mpich -hosts 127.0.0.1 -bind-to core -n 2"
TEXT, ASCII, LINES = FOLDER / "text", FOLDER / "ascii", FOLDER / "lines"
# The ranks write to the file themselves, and not through the launcher.
WORDCOUNT = Side(OPEN_MPI, f"sh -c 'exec {FOLDER}/wordcount {{input}} >> {OUTPUT}'", TEXT)
SORT = Side(f"RANKFLOW_MEMORY=128MiB {OPEN_MPI}", f"{FOLDER}/sort {{input}} --output {OUTPUT}", LINES)
SHUFFLE = "shuffle 50000000"
WIRE = {
    "shuffle": (SHUFFLE, 1.1),
    "balance": ("balance 100000000", 1.1),
    "bulk": ("bulk 2000", 1.3),
    "latency": ("latency 300000", 0.9),
    "allreduce, a million numbers": ("allreduce 200 1000000", 0.7),
    "allreduce, one number": ("allreduce 300000 1", 0.4),
}
WIRE_OVER_TCP = {
    "shuffle": (SHUFFLE, 1.05),
    "balance": ("balance 100000000", 0.95),
    "bulk": ("bulk 2000", 0.95),
    "latency": ("latency 30000", 0.9),
}
TCP = "env RANKFLOW_SHARED_MEMORY=off " + OPEN_MPI.replace("vader", "tcp --mca btl_tcp_if_include lo")
LIMIT_RATE = "ip link set lo up && tc qdisc add dev lo root tbf rate 20gbit burst 256k latency 20ms"
SLOW_LINK = f"""unshare --map-root-user --net sh -c '{LIMIT_RATE} && exec "$@"' sh {TCP}"""

OVER_TCP = "against hand-written MPI, over TCP"
HAND_WRITTEN = "against hand-written MPI, on Open MPI"
PEERS = "against other tools"


def write_inputs() -> None:
    text = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes())
    ascii_text = text.decode("ascii", "ignore").encode()
    for path, content, copies in (
        (EMPTY, text, 0),
        (TEXT, text, 10),
        (ASCII, ascii_text, 10),
        (LINES, text, 25),
    ):
        if not path.exists() or path.stat().st_size != copies * len(content):
            with path.open("wb") as file:
                file.writelines([content] * copies)


def bench(arguments: str, setting: str = "", work: int = 1) -> Side:
    return Side(f"{setting} {OPEN_MPI}", f"{FOLDER}/rankflow-bench {arguments}", work=work)


def baseline(arguments: str) -> Side:
    return Side(OPEN_MPI, f"{FOLDER}/baseline-openmpi {arguments}")


def over(launcher: str, side: Side) -> Side:
    return replace(side, launcher=launcher)


def timely(arguments: str) -> Side:
    return Side("", f"{FOLDER}/timely-peer {arguments}")


def futures(arguments: str) -> Side:
    return Side(OPEN_MPI, f"/usr/bin/python3 -m mpi4py.futures benches/peers/jobs.py {arguments}")


def wire() -> list[Case]:
    cases = [Case(HAND_WRITTEN, name, goal, baseline(run), bench(run)) for name, (run, goal) in WIRE.items()]
    overlapped, plain = f"{FOLDER}/overlapped {SHUFFLE}", bench(SHUFFLE)
    limit, messages = baseline(SHUFFLE.replace(" ", "-limit ")), bench(SHUFFLE, "RANKFLOW_SHARED_MEMORY=off")
    cases[1:1] = [
        Case(HAND_WRITTEN, "shuffle, against overlapped", None, Side(OPEN_MPI, f"{overlapped} 16384"), plain),
        Case(HAND_WRITTEN, "shuffle, against no network", 0.97, limit, plain),
        Case(HAND_WRITTEN, "shuffle, shared memory off", None, baseline(SHUFFLE), messages),
    ]
    for name, (run, goal) in WIRE_OVER_TCP.items():
        cases.append(Case(OVER_TCP, name, goal, over(TCP, baseline(run)), over(TCP, bench(run))))
    cases.append(Case(OVER_TCP, "shuffle, against overlapped", None, Side(TCP, overlapped), over(TCP, plain)))
    for name in "shuffle", "balance":
        theirs, ours = (over(SLOW_LINK, side(f"{name} 30000000")) for side in (baseline, bench))
        cases.append(Case(OVER_TCP, f"{name}, at 20 Gbit/s", None, theirs, ours))
    for name, (run, goal) in WIRE.items():
        threads = Side("RANKFLOW_RANKS=2", f"{FOLDER}/rankflow-bench {run}")
        cases.append(Case("on threads, against hand-written Open MPI", name, goal, baseline(run), threads))
    for name, (run, _) in WIRE.items():
        theirs, ours = (
            Side(MPICH, f"{FOLDER}/{side} {run}") for side in ("baseline-mpich", "rankflow-bench")
        )
        cases.append(Case("against hand-written MPI, on MPICH", name, None, theirs, ours))
    # These runs are short, and swing the most with where the host puts the two cores.
    return [replace(case, rounds=15) for case in cases]


def irregular() -> list[Case]:
    cases = []
    for link, launcher in ("one host", OPEN_MPI), ("TCP", TCP):
        for name, goal in ("histogram", 1.2), ("gather", 1.1):
            run = f"{name} 50000000"
            theirs, ours = Side(launcher, f"{FOLDER}/irregular {run}"), over(launcher, bench(run))
            cases.append(Case("irregular access", f"{name}, {link}", goal, theirs, ours, rounds=15))
    return cases


def whole_jobs() -> list[Case]:
    keyed = "keyed-reduce 50000000"
    return [
        Case(PEERS, "shuffle, Timely as it comes", None, timely(f"stock-{SHUFFLE}"), bench(SHUFFLE)),
        Case(PEERS, "shuffle, Timely at its best", 3.0, timely(SHUFFLE), bench(SHUFFLE)),
        Case(PEERS, "keyed-reduce, Timely", 1.5, timely(keyed), bench(keyed)),
        Case(
            PEERS,
            "wordcount, one thread",
            1.6,
            Side("", f"{FOLDER}/wordcount-peer {{input}} > {OUTPUT}", TEXT),
            WORDCOUNT,
        ),
        Case(
            PEERS,
            "the README's word count, one thread",
            1.6,
            Side("", f"{FOLDER}/wordcount-peer --top {{input}} > {OUTPUT}", ASCII),
            Side(OPEN_MPI, f"sh -c 'exec {FOLDER}/top_words {{input}} >> {OUTPUT}'", ASCII),
        ),
        Case(
            PEERS,
            "sort, GNU sort",
            1.5,
            Side("LC_ALL=C", f"sort --parallel=2 -S 256M {{input}} -o {OUTPUT}", LINES),
            SORT,
        ),
        Case(PEERS, "jobs, mpi4py.futures at its best", 20, futures("100000"), bench("jobs 100000")),
        Case(
            "against mpi4py.futures as it comes",
            "jobs, 5,000 of them",
            None,
            futures("5000 --chunksize 1 --backoff 0.001"),
            bench("jobs 5000"),
        ),
    ]


def scaling() -> list[Case]:
    group, plain, pump = "against rankflow on the plain workload", bench(SHUFFLE), "pump 3000000"
    profiled = bench(SHUFFLE, f"RANKFLOW_PROFILE={FOLDER}/profile")
    cases = [
        Case(
            group,
            "shuffle, 64 tasks on each rank",
            0.5,
            plain,
            bench(f"{SHUFFLE} --tasks-per-rank 64"),
            False,
        ),
        Case(group, "pump, 200 idle operations", 0.5, bench(pump), bench(f"{pump} --operations 200"), False),
        Case(group, "shuffle, profiled", 0.95, plain, profiled, rounds=21),
    ]
    for size in "16KiB", "64KiB", "128KiB", "1MiB":
        sized = bench(SHUFFLE, f"RANKFLOW_BUFFER_SIZE={size}")
        cases.append(Case(group, f"shuffle, buffers of {size}", None, plain, sized))
    for run in SHUFFLE, "balance 100000000", "bulk 2000", "keyed-reduce 50000000", "jobs 100000":
        name = f"{run.split()[0]}, ten times the count, for each record"
        cases.append(Case(group, name, 0.87, bench(run), bench(f"{run}0", work=10), False))
    return cases


CASES = wire() + irregular() + whole_jobs() + scaling()
