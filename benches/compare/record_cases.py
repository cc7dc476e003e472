"""Pipelines on real records: against C, against DuckDB, and against themselves."""

from cases import OPEN_MPI
from measure import FOLDER, Case, Side

ROWS, SWEPT = 3_000_000, 2_000_000
# Of the large tables' rows as CSV.
TENTH = 55_000_000
# In the others it runs out of memory.
FIT_IN_DUCKDB = "sum", "sum-and-mean", "join-small", "distinct"
KERNELS = {
    "canonical 31-mers": ("kmers 400000", 0.9),
    "PageRank": ("pagerank 19", 0.6),
    "breadth-first search": ("bfs 19", 0.5),
    "triangles": ("triangles 15", 0.9),
}
QUERIES = {
    "sum by a text key of 100 values": "sum",
    "sum and mean by one of 30,000": "sum-and-mean",
    "median by two integers": "median",
    "join of two large tables": "join-large",
    "join with 5,000 rows": "join-small",
    "sort by text and a float, `sort_by`": "sort",
    "the same, `sort_by_key`": "sort-by-key",
    "distinct pairs of text": "distinct",
    "nested rows, filtered and grouped": "nested",
}
STEPS = "reduce", "group", "join", "sort"
# The bytes of an encoded pair.
KINDS = {"plain": 16, "text": 31, "nested": 30, "enum": 18, "serde": 55}
KEYS = {
    "1 key": "1",
    "100,000": "100000",
    "as many as records": f"{SWEPT}",
    "half on one": f"{SWEPT} --skewed",
}


def ours(arguments: str, setting: str = "") -> Side:
    return Side(f"{setting} {OPEN_MPI}", f"{FOLDER}/rankflow-records {arguments}")


def peer(arguments: str) -> Side:
    return Side("POLARS_MAX_THREADS=2", f"target/python/bin/python benches/peers/tables.py {arguments}")


def from_files() -> list[Case]:
    queries = [
        (name, query, "csv") for name, query in QUERIES.items() if query not in ("sort-by-key", "nested")
    ]
    queries += [
        ("nested JSON Lines, filtered and grouped", "nested", "jsonl"),
        ("the same in gzip", "nested", "jsonl.gz"),
    ]
    cases = []
    for group, tool, folder in [
        ("text files, against DuckDB", "duckdb", "tables"),
        ("text files, against Polars", "polars", "tables"),
        ("Parquet, against DuckDB", "duckdb", "tables"),
        ("a budget of a tenth, against DuckDB", "duckdb", "large-tables"),
    ]:
        for name, query, extension in queries[:-1] if "Parquet" in group else queries:
            arguments = f"{query} {FOLDER}/{folder} {'parquet' if 'Parquet' in group else extension}"
            is_tight = folder == "large-tables"
            if is_tight and query not in FIT_IN_DUCKDB:
                continue
            theirs = peer(f"{tool} {arguments} {TENTH if is_tight else ''}")
            budget = f"RANKFLOW_MEMORY={TENTH // 2}" if is_tight else ""
            own = Side(f"{budget} {OPEN_MPI}", f"{FOLDER}/rankflow-files query {arguments}")
            cases.append(
                Case(
                    group,
                    name.replace("JSON Lines", "rows") if "Parquet" in group else name,
                    None,
                    theirs,
                    own,
                )
            )
    return cases


def sweep() -> list[Case]:
    cases = []
    for step in STEPS:
        for kind in KINDS:
            usual = ours(f"sweep {step} {kind} {SWEPT} 1000")
            for column, keys in KEYS.items():
                other = ours(f"sweep {step} {kind} {SWEPT} {keys}")
                cases.append(
                    Case("keys, against 1,000", f"{step}, {kind}", None, usual, other, False, 3, column)
                )
    for step in STEPS:
        for kind, size in KINDS.items():
            arguments = f"sweep {step} {kind} {4 * SWEPT} {4 * SWEPT}"
            # A tenth of the data, shared by two ranks.
            tight = ours(arguments, f"RANKFLOW_MEMORY={4 * SWEPT * size // 20}")
            cases.append(Case("a budget of a tenth", step, None, ours(arguments), tight, True, 3, kind))
    return cases


RECORD_CASES = [
    *(
        Case("kernels, against C and MPI", name, goal, Side(OPEN_MPI, f"{FOLDER}/kernels {work}"), ours(work))
        for name, (work, goal) in KERNELS.items()
    ),
    *(
        Case(
            "tables in memory, against DuckDB",
            name,
            1.0,
            peer(f"memory {query.removesuffix('-by-key')} {FOLDER}/tables"),
            ours(f"table {query} {ROWS}"),
        )
        for name, query in QUERIES.items()
    ),
    *from_files(),
    *sweep(),
]
