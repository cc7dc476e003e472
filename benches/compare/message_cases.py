"""Collective calls and messages, each against the MPI call, at many sizes."""

from cases import MPICH, OPEN_MPI, bench
from measure import FOLDER, Case, Side

CALLS = "broadcast", "reduce", "allreduce", "gather", "allgather", "scatter", "scan"
CALL_LENGTHS = {"8 B": 1, "128 B": 16, "2 KiB": 256, "32 KiB": 4096, "512 KiB": 65536, "16 MiB": 2 << 20}
TRIP_LENGTHS = {"8 B": 1, "72 B": 9, "1 KB": 125, "20 KB": 2500, "1 MiB": 131072}
TRIPS = {"`recv`": "round-trip", "`recv_into`": "round-trip-into", "`recv_with`": "round-trip-view"}
JACOBI = {
    "`allreduce_ranks`": ("jacobi", "jacobi"),
    "the same, with `start_recv`": ("jacobi", "jacobi-requests"),
    "`AllReducer`": ("jacobi", "jacobi-allreducer"),
    "`barrier`": ("jacobi-barrier", "jacobi-barrier"),
    "a pipeline's `count`": ("jacobi-count", "jacobi-count"),
}
# The baseline's launcher, ours, and the library.
PLACES = {
    "Open MPI": (OPEN_MPI, OPEN_MPI, "openmpi"),
    "threads": (OPEN_MPI, "RANKFLOW_RANKS=2", "openmpi"),
    "MPICH": (MPICH, MPICH, "mpich"),
}


def case(group: str, name: str, column: str, place: str, workloads: tuple[str, str], length: int) -> Case:
    their_launcher, our_launcher, library = PLACES[place]
    arguments = f"{max(20, 60_000_000 // (300 + length))} {length}"
    theirs = Side(their_launcher, f"{FOLDER}/collectives-{library} {workloads[0]} {arguments}")
    ours = Side(our_launcher, f"{FOLDER}/rankflow-collectives {workloads[1]} {arguments}")
    return Case(group, name, None, theirs, ours, column=column)


def against_mpi() -> list[Case]:
    cases = []
    for place in PLACES:
        group = f"collective calls on {place}"
        cases.append(case(group, "barrier", "8 B", place, ("barrier", "barrier"), 1))
        for call in CALLS:
            cases += [case(group, call, size, place, (call, call), n) for size, n in CALL_LENGTHS.items()]
    for place in PLACES:
        for name, ours in TRIPS.items():
            for size, n in TRIP_LENGTHS.items():
                cases.append(case("round trips", f"{name} on {place}", size, place, ("round-trip", ours), n))
    for name, workloads in JACOBI.items():
        cases += [case("a Jacobi step, ending with", name, place, place, workloads, 1) for place in PLACES]
    return cases


def scaling() -> list[Case]:
    group, cases = "against the limit", []
    for size, (count, length) in {"1 KB": (500_000, 125), "1 MiB": (500, 131072)}.items():
        file, backlog = (
            Side(
                f"RANKFLOW_MEMORY=32MiB {OPEN_MPI}",
                f"{FOLDER}/rankflow-collectives {run} {count} {length}",
            )
            for run in ("backlog-file", "backlog")
        )
        cases.append(
            Case(group, f"a spilled backlog of {size} messages, reading a cached file", None, file, backlog)
        )
    small = bench("tasks 100000 --tasks-per-rank 50")
    for tasks, records in (300, 100_000), (1000, 100_000), (1000, 1_000_000):
        large = bench(f"tasks {records} --tasks-per-rank {tasks // 2}", work=tasks // 100)
        name = f"{records:,} records among {tasks:,} tasks, for each task"
        cases.append(Case("against 100,000 records among 100 tasks", name, None, small, large, False))
    return cases


MESSAGE_CASES = against_mpi() + scaling()
